"""The command that shows the whole product at work, with nothing to download."""

import itertools
import os
import shlex

import click

from fastspeech.cli import console, segmentation, words
from fastspeech.cli.batch import require_writable
from fastspeech.errors import InputError

_FOLDER = "fastspeech-demo"
_FAREWELL = """\
All of this speech is synthetic. To look at, in {folder}:
  digits/, syllables/    the audio, its manifests and the true boundaries
  syllables/found/       what the segmenter found, as TextGrids for Praat
  words.model, segmenter.model

Try the models:
  fastspeech recognize {words} {digits}
  fastspeech evaluate {segmenter} {syllables}

With your own recordings:
  fastspeech train words CLIPS -o my-words.model      # a subfolder for each word
  fastspeech recognize my-words.model NEW
  fastspeech train segmenter CLIPS -o my-phones.model # a TextGrid beside each clip
  fastspeech segment my-phones.model NEW -o segmented
  fastspeech align CLIPS -o aligned                   # a transcript beside each clip"""


@click.command()
@click.option("-o", "--output", metavar="DIR", help=f"The folder to write in.  [default: a new one, {_FOLDER}]")
@click.option("--overwrite", is_flag=True, help="Replace an earlier demo's files.")
def demo(output: str | None, overwrite: bool) -> None:
    """Run both papers on synthetic Korean speech.

    Prints their tables, and leaves audio, models and TextGrids to look at.
    """
    from fastspeech.experiments.demo import OUTPUTS, show_segmentation, show_words

    folder = output or (_FOLDER if overwrite else _new_folder())
    require_writable(folder)
    paths = [os.path.join(folder, name) for name in OUTPUTS]
    if not overwrite and (taken := next(filter(os.path.lexists, paths), None)):
        raise InputError(f"{taken} exists already. Add --overwrite to replace it, or choose another folder with -o.")

    console.echo("Word recognition by NMF features and HMMs.\n")
    words.print_outcomes(*show_words(folder), synthetic=True)
    reproduction, scores = show_segmentation(folder)
    segmentation.print_reproduction(reproduction, "synthetic speech")
    f1 = ", ".join(f"{name} {each.detection()['f1']:.2f}" for name, each in scores.items())
    console.echo(f"F1 of the boundaries within 20 ms: {f1}.\n")
    shown = {"words": "words.model", "digits": "digits/test/일", "segmenter": "segmenter.model"}
    shown |= {"syllables": "syllables/test.csv", "folder": ""}
    console.echo(_FAREWELL.format_map({key: shlex.quote(os.path.join(folder, name)) for key, name in shown.items()}))


def _new_folder() -> str:
    names = itertools.chain([_FOLDER], (f"{_FOLDER}-{number}" for number in itertools.count(2)))
    return next(itertools.filterfalse(os.path.lexists, names))
