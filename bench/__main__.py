"""The benchmarks' command line: `python -m bench --help`, from the project's root."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import click

from bench import accuracy as accuracy_package
from bench import report

HERE = Path(__file__).parent
SAVED_RUN = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
PEAK_FLAGS = {
    "baseline": ["-DFS_LANES=4"],
    "avx2": ["-DFS_LANES=8", "-mavx2", "-mfma"],
    "avx512": ["-DFS_LANES=16", "-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
}


@click.group()
def main() -> None:
    """Speed, memory and accuracy, beside the peers. FASTSPEECH_DATA names the folder that holds corpora/."""


@main.command()
@click.argument("areas", nargs=-1)
@click.option("--suite", "suites", multiple=True, type=click.Choice(["headline", "grid", "long"]), default=["headline"])
@click.option("-k", "pattern", default="", help="Only cells whose names match, as in pytest.")
@click.option("--all-targets", is_flag=True, help="Also time our narrower instruction sets.")
@click.option("--save", type=NEW_FILE, help="Keep the run, for `show` and `compare`.")
def speed(areas: tuple[str, ...], suites: tuple[str, ...], pattern: str, all_targets: bool, save: Path | None) -> None:
    """Race the peers in AREAS (modules of bench/cells; all by default), and print the ratios."""
    # These two hold OpenBLAS to an older kernel, which would slow the peers.
    environment = {
        name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "run.json")
        command = [sys.executable, "-m", "pytest", str(HERE / "test_speed.py"), "-q", "--tb=short", "-W", "ignore"]
        command += ["--benchmark-quiet", f"--benchmark-json={raw}", "-k", pattern, "--durations=5"]
        command += [f"--suites={' '.join(suites)}", f"--areas={' '.join(areas)}", *["--all-targets"] * all_targets]
        status = subprocess.run(command, env=environment, stdout=sys.stderr).returncode
        measured = json.loads(raw.read_text() or "{}") if raw.exists() else {}
        cells = [entry["extra_info"]["cell"] for entry in measured.get("benchmarks", []) if entry["extra_info"]]
        if not cells:
            raise SystemExit("No cell ran.")
        simd, machine = cells[0]["simd"], measured["machine_info"]
        run = {
            "machine": f"{machine['cpu']['brand_raw']}, {machine['cpu']['count']} cores, {simd}, "
            f"Python {machine['python_version']}",
            "peak_flops": _peak_flops(simd, Path(folder, "peak")),
            "cells": cells,
        }
    if save:
        save.write_text(json.dumps(run, indent=1))
    click.echo(report.tables(run))
    sys.exit(status)


def _peak_flops(simd: str, program: Path) -> float:
    flags = ["-O2", "-ffp-contract=fast", f"-I{HERE.parent / 'csrc'}", *PEAK_FLAGS[simd]]
    subprocess.run([os.environ.get("CC", "cc"), *flags, HERE / "peak.c", "-o", program], check=True)
    return float(subprocess.check_output([program]))


@main.command()
@click.argument("runs", nargs=-1, required=True, type=SAVED_RUN)
@click.option("--chart", type=NEW_FILE, help="Also draw the grid into this picture.")
def show(runs: tuple[Path, ...], chart: Path | None) -> None:
    """Print saved runs as one; a later run of a cell replaces an earlier one."""
    saved = [json.loads(path.read_text()) for path in runs]
    cells = {(cell["name"], cell["threads"]): cell for run in saved for cell in run["cells"]}
    merged = saved[-1] | {"cells": list(cells.values())}
    click.echo(report.tables(merged))
    if chart:
        report.chart(merged, chart)


@main.command()
@click.argument("before", type=SAVED_RUN)
@click.argument("after", type=SAVED_RUN)
@click.option("--tolerance", default=0.2, show_default=True, help="The share by which a cell may get slower.")
def compare(before: Path, after: Path, tolerance: float) -> None:
    """List the cells that got slower between two saved runs, and fail if there are any."""
    slower = report.regressions(json.loads(before.read_text()), json.loads(after.read_text()), tolerance)
    click.echo(report.markdown(slower) if slower else "No cell got slower.")
    sys.exit(bool(slower))


@main.command()
def growth() -> None:
    """Time and memory at ten times the usual size. Fails if either grows faster than it should."""
    sys.exit(import_module("bench.growth").main())


@main.command()
@click.argument("topics", nargs=-1)
def accuracy(topics: tuple[str, ...]) -> None:
    """Rebuild the docs' accuracy tables for TOPICS (modules of bench/accuracy; all by default)."""
    for topic in topics or [module.name for module in pkgutil.iter_modules(accuracy_package.__path__)]:
        module = import_module(f"bench.accuracy.{topic}")
        if topics or hasattr(module, "main"):
            module.main()


if __name__ == "__main__":
    main()
