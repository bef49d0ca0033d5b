"""Tables and the chart for a saved run: {"machine", "peak_flops", "cells"}."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

Run = dict[str, Any]
Result = dict[str, Any]


def ratio(cell: Result, ours: float | None = None) -> float:
    return min(cell["peers"].values()) / (ours or cell["ours"])


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{_rounded(seconds / size)} {unit}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def markdown(rows: list[dict[str, str]]) -> str:
    """Leaves out the columns that are empty."""
    columns = [
        name for name in dict.fromkeys(name for row in rows for name in row) if any(row.get(name) for row in rows)
    ]
    lines = [columns, ["---"] * len(columns), *([row.get(name, "") for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _row(cell: Result, peak_flops: float) -> dict[str, str]:
    peers = sorted(cell["peers"].items(), key=lambda peer: peer[1])
    headline = cell["suite"] == "headline"
    row = {
        "Job": cell["name"],
        "Threads": str(cell["threads"]),
        "Ours": duration(cell["ours"]),
        "Fastest peer": f"{peers[0][0]} {duration(peers[0][1])}",
        "Ratio": f"{_rounded(ratio(cell))}x",
        "Target": f"{cell['target']:.3g}x" + (", missed" if ratio(cell) < cell["target"] else ""),
        "Other peers": ", ".join(f"{name} {duration(seconds)}" for name, seconds in peers[1:] if headline),
    }
    row |= {f"Ratio, {name}": f"{_rounded(ratio(cell, seconds))}x" for name, seconds in cell["narrower"].items()}
    if cell["audio_seconds"] and headline:
        row["Times real time"] = f"{cell['audio_seconds'] / cell['ours']:,.0f}"
    if cell["flops"]:
        row["Of peak"] = f"{cell['flops'] / cell['ours'] / cell['threads'] / peak_flops:.0%}"
    return row


def tables(run: Run) -> str:
    """The headline jobs in their own order, then the others, worst first."""
    headline = [cell for cell in run["cells"] if cell["suite"] == "headline"]
    grid = sorted((cell for cell in run["cells"] if cell["suite"] != "headline"), key=ratio)
    parts = [f"{run['machine']}; one core's measured peak is {run['peak_flops'] / 1e9:.0f} GFLOP/s."]
    parts += [markdown([_row(cell, run["peak_flops"]) for cell in cells]) for cells in (headline, grid) if cells]
    if grid:
        ratios = [ratio(cell) for cell in grid]
        under = sum(value < 2 for value in ratios)
        parts.append(f"Grid: {len(grid)} cells, geometric mean {geometric_mean(ratios):.1f}x, {under} under 2x.")
    return "\n\n".join(parts)


def regressions(before: Run, after: Run, tolerance: float) -> list[dict[str, str]]:
    """Cells that got slower both by the clock and against their peer; a busy machine alone changes only the first."""
    earlier = {(cell["name"], cell["threads"]): cell for cell in before["cells"]}
    pairs = [(earlier[key], cell) for cell in after["cells"] if (key := (cell["name"], cell["threads"])) in earlier]
    if not pairs:
        raise SystemExit("The two runs have no cell in common.")
    return [
        {
            "Job": new["name"],
            "Before": f"{duration(old['ours'])}, {_rounded(ratio(old))}x",
            "After": f"{duration(new['ours'])}, {_rounded(ratio(new))}x",
        }
        for old, new in pairs
        if min(new["ours"] / old["ours"], ratio(old) / ratio(new)) > 1 + tolerance
    ]


def chart(run: Run, path: Path) -> None:
    """One dot for each cell of the grid, in a row for each kind of job."""
    from matplotlib.figure import Figure

    kinds: dict[str, list[float]] = {}
    for cell in run["cells"]:
        if cell["suite"] != "headline":
            kinds.setdefault(cell["area"], []).append(ratio(cell))
    figure = Figure(figsize=(7, 1 + 0.4 * len(kinds)), layout="constrained")
    axes = figure.subplots()
    for name in sorted(kinds, key=lambda name: geometric_mean(kinds[name])):
        axes.plot(kinds[name], [name] * len(kinds[name]), "o", color="C0", alpha=0.45)
    axes.axvline(2, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="The fastest peer's time over ours (dotted: 2x)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(y=0.1)
    figure.savefig(path, dpi=110)
