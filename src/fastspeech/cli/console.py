"""All printing. Results go to standard output; progress, notes and errors go to standard error."""

import io
import logging
import math
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fastspeech.progress import listening

_QUIET_SECONDS = 0.5  # Work that ends sooner shows no progress.
_REDRAW_SECONDS = 0.1
_LOG_LINE_SECONDS = 5.0


def echo(text: str = "") -> None:
    """A line of results."""
    if _display.bar and sys.stdout.isatty():
        _display.clear()
    sys.stdout.write(text + "\n")


def echo_row(cells: Iterable[object]) -> None:
    """A line of TSV."""
    from fastspeech.io.tables import tsv_line

    echo(tsv_line(cells))


def echo_json(data: Any) -> None:
    """Strict JSON: NumPy's values become plain ones, and NaN becomes null."""
    import json

    echo(json.dumps(_plain(data), ensure_ascii=False, indent=2))


def echo_table(header: Sequence[str], rows: Iterable[Iterable[object]], title: str | None = None) -> None:
    """A table for people: the first column to the left, the others to the right. Cells are never cut or wrapped."""
    from rich.cells import cell_len

    lines = [[_printable("" if cell is None else str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(cell_len(line[at]) for line in lines if at < len(line)) for at in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    if title:
        echo(title)
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=False)]
        echo("  ".join([line[0] + gaps[0], *map(str.__add__, gaps[1:], line[1:], strict=True)]).rstrip())
    echo()


def note(text: object) -> None:
    """A line for the user that is not a result."""
    with _display.lock:
        _display.clear()
        sys.stderr.write("\n".join(map(_printable, str(text).split("\n"))) + "\n")


def error(cause: object) -> None:
    note(f"Error: {cause}")


@contextmanager
def attached() -> Iterator[None]:
    """Show the library's progress and warnings while a command runs."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    logger, handler = logging.getLogger("fastspeech"), _Notes()
    logger.addHandler(handler)
    _display.next_draw = time.monotonic() + (_QUIET_SECONDS if sys.stderr.isatty() else _LOG_LINE_SECONDS)
    try:
        with listening(_display.update):
            yield
    finally:
        _display.clear()
        logger.removeHandler(handler)
        sys.stdout.flush()


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{'Warning: ' * (record.levelno >= logging.WARNING)}{record.getMessage()}")


class _Display:
    """A bar on a terminal; in a log, a line now and then."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.bar: Any = None
        self.stage = ""
        self.next_draw = math.inf

    def update(self, stage: str, done: int, total: int) -> None:
        # Work never waits to show its progress.
        if (now := time.monotonic()) < self.next_draw or not self.lock.acquire(blocking=False):
            return
        try:
            if sys.stderr.isatty():
                self.next_draw = now + _REDRAW_SECONDS
                self._draw(stage, done, total)
            else:
                self.next_draw = now + _LOG_LINE_SECONDS
                note(f"{stage}: {done:,} of {total:,}" if total else f"{stage}: {done:,}")
        finally:
            self.lock.release()

    def _draw(self, stage: str, done: int, total: int) -> None:
        from rich.console import Console
        from rich.progress import Progress

        if self.bar is None or stage != self.stage:
            self.clear()
            console = Console(stderr=True)
            self.bar = Progress(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self.stage = stage
            self.bar.add_task(stage, total=total or None, completed=done)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], total=total or None, completed=done, refresh=True)

    def clear(self) -> None:
        with self.lock:
            if self.bar:
                self.bar.stop()
            self.bar = None


def _printable(text: str) -> str:
    """Control characters from users' files must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _plain(data: Any) -> Any:
    if hasattr(data, "tolist"):
        data = data.tolist()
    if isinstance(data, dict):
        return {_plain(key): _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data


_display = _Display()
