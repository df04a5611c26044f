"""Results as Markdown tables and a plot: medians, with the lowest and highest run beside them."""

from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.checkout import THIS
from benchmarks.jobs import CASES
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
_FULL_COLUMNS = {
    "ms_per_departure": "CPU per departure, ms",
    "attempts_per_pod_started": "Attempts per pod started",
    "writes_per_pod_started": "Writes per pod started",
    "p50_ms": "To next bind: p50, ms",
    "p99_ms": "p99, ms",
    "pods_started_per_departure": "Pods started per departure",
    "peak_mib": "Peak MiB",
}
_JOB_COLUMNS = {
    "jobs_per_second": "Jobs/s",
    "cpu_seconds": "CPU, s",
    "kube_scheduler_cpu_seconds": "Of which kube-scheduler",
    "peak_mib": "Peak MiB",
}
_COLOURS = {"muster": "#1f6feb", "kube-scheduler": "#8b949e", "limit": "#d0d7de"}


def tables(results: Results) -> str:
    full = {f"{tenants} tenants": contenders for tenants, contenders in results["full"].items()}
    jobs = {CASES[name].title: contenders for name, contenders in results["jobs"].items()}
    races = {RACES[name].title: contenders for name, contenders in results["races"].items()}
    parts = [
        [name, "; ".join(f"{key.replace('_', ' ')} {_cell(runs, key)}" for key in runs[0])]
        for name, runs in results["core"].items()
    ]
    return "".join(
        [
            _compared("A full cluster", full, _FULL_COLUMNS),
            _compared("Suspended Jobs", jobs, _JOB_COLUMNS),
            *(f"{note}\n\n" for note in results["skipped"]),
            _waiting(results.get("waiting", {})),
            _compared("Work", races, _COLUMNS),
            _table(["The core alone", "Figures"], parts),
        ]
    )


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


def _compared(heading: str, works: dict[str, dict[str, Runs]], columns: dict[str, str]) -> str:
    rows = []
    for title, contenders in works.items():
        for who, runs in contenders.items():
            rows.append([title, who, *(_cell(runs, key) for key in columns)])
        for who, theirs in contenders.items():
            if who not in (THIS.name, "limit") and (ours := contenders.get(THIS.name)):
                rows.append(["", f"ratio to {who}", *(_ratio(ours, theirs, key) for key in columns)])
    return _table([heading, "Who", *columns.values()], rows)


def _waiting(kinds: dict[str, Runs]) -> str:
    columns = {"pods": "Pods", "cpu_seconds": "CPU, s", "added_mib": "Added MiB", "peak_mib": "Peak MiB"}
    rows = [[kind, *(_cell(runs, key) for key in columns)] for kind, runs in kinds.items()]
    if rows:
        rows.append(["ratio", *(_ratio(kinds["JobSet"], kinds["Job"], key) for key in columns)])
    return _table(["Waiting as", *columns.values()], rows)


def _ratio(ours: Runs, theirs: Runs, key: str) -> str:
    known = key in ours[0] and key in theirs[0] and _median(theirs, key)
    return f"**{_median(ours, key) / _median(theirs, key):.2f}x**" if known else ""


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
