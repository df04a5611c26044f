"""Results as Markdown tables and a plot: medians, with the lowest and highest run beside them."""

from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.race import RACES

Results = dict[str, Any]
Runs = list[dict[str, float]]

_COLUMNS = {
    "binds_per_second": "Binds/s",
    "seconds_to_last_bind": "Last bind, s",
    "cpu_seconds": "CPU, s",
    "peak_mib": "Peak MiB",
    "events_written": "Events per bind",
    "p50_ms": "p50, ms",
    "p99_ms": "p99, ms",
}
_COLOURS = {"muster": "#1f6feb", "kube-scheduler": "#8b949e", "limit": "#d0d7de"}


def tables(results: Results) -> str:
    rows = []
    for name, contenders in results["races"].items():
        for contender, runs in contenders.items():
            rows.append([RACES[name].title, contender, *(_cell(runs, key) for key in _COLUMNS)])
        if "kube-scheduler" in contenders:
            ours, theirs = contenders["muster"], contenders["kube-scheduler"]
            ratios = (
                f"**{_median(ours, k) / _median(theirs, k):.2f}x**" if k in ours[0] else "" for k in _COLUMNS
            )
            rows.append(["", "ratio", *ratios])
    parts = [
        [name, "; ".join(f"{key.replace('_', ' ')} {_cell(runs, key)}" for key in runs[0])]
        for name, runs in results["core"].items()
    ]
    return _table(["Work", "Who", *_COLUMNS.values()], rows) + _table(["The core alone", "Figures"], parts)


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    races = {n: each for n, each in results["races"].items() if "kube-scheduler" in each and n != "steady"}
    if not races:
        return
    figure = Figure(figsize=(11, 1.2 + 0.55 * len(races)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for panel, key in zip(panels, ("binds_per_second", "cpu_seconds", "peak_mib"), strict=True):
        for offset, who in ((-0.2, "muster"), (0.2, "kube-scheduler")):
            values = [[run[key] for run in each[who]] for each in races.values()]
            spread = [[median(v) - min(v) for v in values], [max(v) - median(v) for v in values]]
            rows = [row + offset for row in range(len(races))]
            panel.barh(rows, [median(v) for v in values], 0.38, xerr=spread, color=_COLOURS[who], label=who)
        panel.set_title(_COLUMNS[key])
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(races)), [RACES[name].title for name in races])
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)


def _median(runs: Runs, key: str) -> float:
    return median(run[key] for run in runs)


def _cell(runs: Runs, key: str) -> str:
    if key not in runs[0]:
        return ""
    middle, low, high = (_number(pick([run[key] for run in runs])) for pick in (median, min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 3 else f"{value:.2f}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" if rows else ""
