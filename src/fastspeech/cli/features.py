"""The command that writes feature files."""

import logging
import os
from functools import partial
from typing import Any

import click

from fastspeech.cli.batch import Batch, takes_batch
from fastspeech.features.extractor import Extractor
from fastspeech.features.filter_bank import MelFilterBank
from fastspeech.features.mfcc import MFCC
from fastspeech.io.feature_files import SUFFIXES, kaldi_key, write_features, write_scp
from fastspeech.io.recordings import Recording

logger = logging.getLogger(__name__)


@click.command()
@click.option("--preset", metavar="NAME", type=click.Choice(list(MFCC._PRESETS)), help=f"{', '.join(MFCC._PRESETS)}.")
@click.option("--model", metavar="MODEL", help="A saved extractor, or a word model whose features are wanted.")
@click.option("--kind", type=click.Choice(["mfcc", "mel"]), help="Cepstra or the filter bank.  [default: mfcc]")
@click.option("--sample-rate", metavar="HZ", type=int, help="Analyse at this rate, and not at the preset's.")
@click.option("--format", "file_format", type=click.Choice(list(SUFFIXES)), default="npy", show_default=True)
@takes_batch(output_dir=True, cluster=True)
def features(
    batch: Batch, preset: str | None, model: str | None, kind: str | None, sample_rate: int | None, file_format: str
) -> None:
    """Write each recording's features to a file.

    A file holds float32 (frames, values). The format kaldi also writes the index DIR/feats.scp.
    """
    if model is None:
        extractor = _configured(preset, kind, sample_rate, batch.n_jobs)
    elif preset or kind or sample_rate:
        raise click.UsageError("A model has its own settings: leave out --preset, --kind and --sample-rate.")
    else:
        extractor = _saved(batch, model)
    index = os.path.join(batch.output, "feats.scp")
    if file_format == "kaldi":
        batch.claim([index])
    jobs = batch.plan(SUFFIXES[file_format])
    by_stem = len({os.path.basename(recording.name) for recording in batch.recordings}) == len(batch.recordings)
    batch.write(partial(_write, extractor, file_format, by_stem), jobs, "Writing features")
    if file_format == "kaldi":
        write_scp(index, filter(os.path.isfile, batch.outputs(SUFFIXES[file_format])))


def _configured(preset: str | None, kind: str | None, sample_rate: int | None, n_jobs: int | None) -> Extractor:
    chosen: Any = MelFilterBank if kind == "mel" else MFCC
    settings = {"n_jobs": n_jobs} | ({} if sample_rate is None else {"sample_rate": sample_rate})
    return (chosen.preset(preset, **settings) if preset else chosen(**settings)).fit([])


def _saved(batch: Batch, path: str) -> Any:
    from fastspeech.features.nmf import NMFFeatures
    from fastspeech.tasks.words.recognizer import WordRecognizer

    return batch.load(path, MFCC, MelFilterBank, NMFFeatures, WordRecognizer)


def _write(source: Any, file_format: str, by_stem: bool, recording: Recording, path: str) -> None:
    key = kaldi_key(os.path.basename(recording.name) if by_stem else recording.name) if file_format == "kaldi" else ""
    if isinstance(source, Extractor):
        blocks, shift = source.blocks(recording), source.frame_shift
    else:
        blocks, shift = iter([source.transform(recording)]), source.filter_bank_.frame_shift
    if not write_features(path, blocks, file_format, shift, key):
        logger.warning("%s: it is shorter than one frame, so its features are empty.", recording)
