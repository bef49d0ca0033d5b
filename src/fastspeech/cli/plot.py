"""The `plot` command."""

import os

import click

from fastspeech.cli import console
from fastspeech.io.annotations import read_annotation
from fastspeech.io.recordings import Recording
from fastspeech.io.text import open_file
from fastspeech.io.tiers import Tier
from fastspeech.plot import plot_bases, plot_recording, save_figure


@click.command()
@click.argument("source", metavar="AUDIO|MODEL")
@click.argument("annotations", metavar="[ANNOTATION...]", nargs=-1)
@click.option("-o", "--output", metavar="PICTURE", required=True, help="The .png, .svg or .pdf file to write.")
@click.option("--start", metavar="SECONDS", type=float, default=0.0, help="Show the recording from here.")
@click.option("--end", metavar="SECONDS", type=float, help="Show the recording up to here.")
@click.option("--channel", metavar="N", type=click.IntRange(1), help="Use this channel, and not their average.")
def plot(
    source: str, annotations: tuple[str, ...], output: str, start: float, end: float | None, channel: int | None
) -> None:
    """Draw a recording with its tiers, or a model's NMF bases."""
    with open_file(source) as file:
        is_model = file.read(2) == b"PK"
    if is_model:
        from fastspeech.loading import load

        if annotations:
            raise click.UsageError("Annotations go with a recording, not with a model.")
        figure = plot_bases(load(source))
    else:
        audio = Recording(source, channel=channel)
        figure = plot_recording(audio, _tiers(annotations), start, end, os.path.basename(source))
    save_figure(figure, output)
    console.note(f"Wrote {output}")


def _tiers(paths: tuple[str, ...]) -> list[Tier]:
    """The tiers of all the files. Where names repeat, each gets its file's number."""
    numbered = [(number, tier) for number, path in enumerate(paths, 1) for tier in read_annotation(path)]
    names = [tier.name for _, tier in numbered]
    for number, tier in numbered:
        if len(paths) > 1 and names.count(tier.name) > 1:
            tier.name = f"{tier.name} ({number})"
    return [tier for _, tier in numbered]
