"""What every command over INPUT... shares: its options, its bad files and the rules of -o DIR."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from fastspeech.cli import console
from fastspeech.errors import FastspeechError, InputError
from fastspeech.io.atomic import remove_drafts
from fastspeech.io.manifests import collect
from fastspeech.io.recordings import Recording
from fastspeech.tasks.corpus import map_batches, map_files

type Command = Callable[..., None]
type Job = tuple[Recording, str]  # A recording and the path of its output.


class Batch:
    """A command's recordings. A bad one is named and left out, and makes the exit status 1."""

    def __init__(
        self,
        recordings: list[Recording],
        n_jobs: int | None = None,
        output: str = "",
        overwrite: bool = False,
        resume: bool = False,
    ) -> None:
        self.recordings, self.n_jobs = recordings, n_jobs
        self.output, self.overwrite, self.resume = output, overwrite, resume
        self.failures = 0

    def fail(self, cause: object) -> None:
        console.error(cause)
        self.failures += 1

    def load(self, path: str, *kinds: type) -> Any:
        """The model in `path`, which must be of one of `kinds`, set to use --jobs."""
        from fastspeech.loading import load

        model: Any = load(path)
        if kinds and not isinstance(model, kinds):
            raise InputError(
                f"{path}: this model is a {type(model).__name__}, but the command needs a "
                f"{' or '.join(kind.__name__ for kind in kinds)}. `fastspeech train --help` shows how to make one."
            )
        if hasattr(model, "n_jobs"):
            model.n_jobs = self.n_jobs
        return model

    def map[Result](
        self, work: Callable[[Recording], Result], stage: str, recordings: Sequence[Recording] | None = None
    ) -> Iterator[tuple[Recording, Result]]:
        """Each good recording with `work(recording)`, in order."""
        recordings = self.recordings if recordings is None else recordings
        return self._good(recordings, map_files(work, recordings, self.n_jobs, stage, keep_going=True))

    def map_batches[Result](
        self, work: Callable[[Sequence[Recording]], Sequence[Result]], stage: str, batch_size: int = 32
    ) -> Iterator[tuple[Recording, Result]]:
        """As `map`, for work that takes several recordings a call."""
        results = map_batches(work, self.recordings, self.n_jobs, stage, keep_going=True, batch_size=batch_size)
        return self._good(self.recordings, results)

    def outputs(self, suffix: str) -> list[str]:
        root = os.path.join(os.path.abspath(self.output), "")
        return [root + recording.name + suffix for recording in self.recordings]

    def plan(self, suffix: str) -> list[Job]:
        """The outputs to write in -o DIR. Call it before any long work: it stops if that would replace files."""
        jobs = list(zip(self.recordings, self.outputs(suffix), strict=True))
        wanted = self.claim([path for _, path in jobs])
        if len(wanted) < len(jobs):
            console.note(f"Keeping {len(jobs) - len(wanted):,} finished files; {len(wanted):,} to go.")
        return [job for job in jobs if job[1] in wanted]

    def claim(self, paths: Iterable[str]) -> set[str]:
        """Those of `paths` that may be written, by --overwrite and --resume."""
        wanted = set(paths)
        found = sorted(filter(os.path.lexists, wanted))
        if found and not (self.overwrite or self.resume):
            others = f" and {len(found) - 1:,} more outputs exist" if len(found) > 1 else " exists"
            raise InputError(
                f"{found[0]}{others} already. Add --overwrite to replace, or --resume to keep what is there and do "
                "the rest, or choose another folder with -o."
            )
        if self.overwrite or self.resume:
            folders: dict[str, list[str]] = {}
            for folder, name in map(os.path.split, wanted):
                folders.setdefault(folder, []).append(name)
            for folder, names in folders.items():
                remove_drafts(folder, names)
        return wanted.difference(found) if self.resume else wanted

    def write[Result](
        self, work: Callable[[Recording, str], Result], jobs: Sequence[Job], stage: str
    ) -> list[tuple[Recording, Result]]:
        """Run `work(recording, path)`, which writes `path`, for the jobs that `plan` gave."""
        results = map_files(functools.partial(_call, work), jobs, self.n_jobs, stage, keep_going=True)
        written = list(self._good([recording for recording, _ in jobs], results))
        console.note(f"Wrote {len(written):,} file{'s' * (len(written) != 1)} in {self.output}")
        return written

    def _good[Result](
        self, recordings: Sequence[Recording], results: Iterator[Result]
    ) -> Iterator[tuple[Recording, Result]]:
        for recording, result in zip(recordings, results, strict=True):
            if isinstance(result, FastspeechError):
                self.fail(result)
            else:
                yield recording, result


def takes_batch(
    *, sidecars: bool = False, output_dir: bool = False, cluster: bool = False, required: bool = True
) -> Callable[[Command], Command]:
    """Adds INPUT... and the shared options to a command, which gets them as its argument `batch`.

    `sidecars` finds annotations and transcripts; `output_dir` adds -o DIR, --overwrite and --resume; `cluster` adds
    --scheduler. Put it below the command's other arguments.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(inputs: Sequence[str], channel: int | None, jobs: int | None, **options: Any) -> None:
            rules = {name: options.pop(name) for name in ("output", "overwrite", "resume") if output_dir}
            if output_dir and rules["overwrite"] and rules["resume"]:
                raise click.UsageError("Give either --overwrite or --resume, not both.")
            batch = Batch(collect(inputs, channel, sidecars), jobs, **rules)
            with ExitStack() as stack:
                if address := options.pop("scheduler", None):
                    stack.enter_context(_dask(address))
                command(batch=batch, **options)
            if batch.failures:
                if len(batch.recordings) > 1:
                    console.note(f"{batch.failures:,} of {len(batch.recordings):,} files failed.")
                raise click.exceptions.Exit(1)

        inputs = click.argument("inputs", metavar="INPUT..." if required else "[INPUT...]", nargs=-1, required=required)
        for add in reversed([inputs, *_OUTPUT_OPTIONS * output_dir, *_COMMON_OPTIONS, *[_SCHEDULER] * cluster]):
            run = add(run)
        return run

    return decorate


def model_output(command: Command) -> Command:
    """Adds -o MODEL as the argument `output`, checked before any training."""
    return click.option(
        "-o", "--output", metavar="MODEL", required=True, callback=_model_path, help="The model file to write."
    )(command)


def _call[Result](work: Callable[[Recording, str], Result], job: Job) -> Result:
    return work(*job)


def require_writable(folder: str) -> None:
    folder = os.path.abspath(folder)
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{folder}: not a folder that can be written to. Choose another place with -o.")


def _folder_path(_context: object, _option: object, path: str) -> str:
    if not path:
        raise click.BadParameter("It is empty. Name a folder.")
    require_writable(path)
    return path


def _model_path(_context: object, _option: object, path: str) -> str:
    if os.path.isdir(path) or not os.path.basename(path):
        raise InputError(f"{path}: this is a folder. Give -o the name of a file, such as my.model.")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if (head := file.read(64)) and b"header.npy" not in head:
                raise InputError(f"{path}: this file is not a model, so it is not replaced. Give -o another name.")
    if os.path.isfile(path) or not os.path.exists(path):
        require_writable(os.path.dirname(path))
    return path


def _channel(_context: object, _option: object, text: str | None) -> int | None:
    number = {"left": "1", "right": "2"}.get(str(text).lower(), text)
    if number is not None and not (number.isdecimal() and int(number) > 0):
        raise click.BadParameter("Channels count from 1. Give 1 or left, 2 or right, or a higher number.")
    return None if number is None else int(number)


def _jobs(_context: object, _option: object, count: int | None) -> int | None:
    if count is not None and not 0 < abs(count) <= 1024:
        raise click.BadParameter("Give from 1 to 1,024 threads, or -1 for all cores.")
    return count


@contextmanager
def _dask(address: str) -> Iterator[None]:
    try:
        import distributed
        import joblib
    except ImportError:
        raise InputError('--scheduler needs Dask. In the source folder, run: pip install ".[cluster]"') from None
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}). Start one with `dask scheduler`, and give the "
            "address that it prints."
        ) from None
    with client, joblib.parallel_config(backend="dask", wait_for_workers_timeout=60):
        yield


_OUTPUT_OPTIONS = [
    click.option("-o", "--output", metavar="DIR", required=True, callback=_folder_path, help="The folder to write in."),
    click.option("--overwrite", is_flag=True, help="Replace outputs that exist."),
    click.option("--resume", is_flag=True, help="Keep outputs that exist, and write the rest."),
]
_COMMON_OPTIONS = [
    click.option("--channel", metavar="N", callback=_channel, help="Use this channel, from 1, and not their average."),
    click.option("-j", "--jobs", metavar="N", type=int, callback=_jobs, help="Threads to use.  [default: all cores]"),
]
_SCHEDULER = click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
