"""The commands that take a model of any kind."""

import inspect
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click
import numpy as np

from fastspeech import __version__
from fastspeech.cli import console
from fastspeech.cli.batch import Batch, takes_batch
from fastspeech.errors import InputError
from fastspeech.models.estimator import Estimator

_EVALUATED_IN = {"WordRecognizer": "words", "PhoneSegmenter": "segmentation", "Aligner": "alignment"}


@click.command()
@click.argument("model")
@click.option("--by", type=click.Choice(["speaker"]), help="Also score each speaker.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
@click.option("--tier", metavar="NAME", help="Boundaries: the reference tier.  [default: as in training]")
@click.option("--reject", is_flag=True, help="Words: refuse unknown words.")
@click.option("--continuous", is_flag=True, help="Words: labels are strings of words.")
@takes_batch(sidecars=True, cluster=True)
def evaluate(model: str, batch: Batch, by: str | None, as_json: bool, **options: Any) -> None:
    """Score a model on labelled recordings.

    A word model is scored against their labels, a segmenter or aligner against their annotations.
    """
    loaded = batch.load(model)
    if (kind := type(loaded).__name__) not in _EVALUATED_IN:
        raise InputError(f"{model}: a {kind} cannot be evaluated. Give a model that `fastspeech train` wrote.")
    if by and not any(recording.speaker for recording in batch.recordings):
        raise InputError("--by speaker: no recording has a speaker. Give a manifest with a `speaker` column.")
    run = import_module(f"fastspeech.cli.{_EVALUATED_IN[kind]}").evaluate
    accepted = inspect.signature(run).parameters
    if foreign := [name for name, value in options.items() if value and name not in accepted]:
        raise click.UsageError(f"--{foreign[0]} does not apply to a {kind}.")
    run(loaded, batch, by=by, as_json=as_json, **{name: options[name] for name in options if name in accepted})


@click.command()
@click.argument("model", required=False)
def info(model: str | None) -> None:
    """Describe a model, or this installation."""
    from fastspeech.loading import load

    for line in _installation() if model is None else _described("kind", load(model)):
        console.echo(line)


def _installation() -> Iterator[str]:
    import soundfile

    from fastspeech._native import target
    from fastspeech._native.threads import thread_count
    from fastspeech.io.model_file import FORMAT_VERSION

    yield f"fastspeech: {__version__}"
    yield f"vector target: {target.current()}"
    yield f"threads: {thread_count()}"
    yield f"model format: {FORMAT_VERSION}"
    yield f"Python: {sys.version.split()[0]}"
    yield f"NumPy: {np.__version__}"
    yield f"libsndfile: {soundfile.__libsndfile_version__}"


def _described(name: str, value: Any, indent: str = "") -> Iterator[str]:
    if not isinstance(value, Estimator):
        yield f"{indent}{name}: {_summary(value)}"
        return
    yield f"{indent}{name}: {type(value).__name__}"
    for inner, held in value.__getstate__().items():
        if inner != "n_jobs":
            yield from _described(inner.removesuffix("_"), held, indent + "  ")


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        if value.dtype.kind not in "UO" or value.ndim > 1:
            return f"{value.dtype} array of {' x '.join(map(str, value.shape))}"
        value = value.tolist()
    if isinstance(value, list | tuple | dict):
        if value and all(isinstance(item, str) for item in value) and len(value) <= 1000:
            return ", ".join(item if item.isprintable() and item else repr(item) for item in value)
        return str(value) if len(str(value)) <= 60 else f"{len(value):,} items"
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)
