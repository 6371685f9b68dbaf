"""Draw one axis of a scaling study."""

from collections.abc import Sequence
from pathlib import Path

from sparse_bellman.bench.measure import DONE, TIMED_OUT
from sparse_bellman.bench.report import Record, format_label
from sparse_bellman.extras import import_extra
from sparse_bellman.formats.atomic import write_atomically

_MARKERS = "osD^vP*"


def draw_scaling(path: Path, axis: str, records: Sequence[Record], family: str) -> None:
    """Write a plot of time and memory side by side, with a line for each method."""
    figure = import_extra("matplotlib.figure", "plot").Figure(figsize=(10, 4), layout="constrained")
    time, memory = figure.subplots(1, 2, sharex=True)
    # The points are about evenly spaced on a log scale, which gamma = 1 would not fit.
    points = list(dict.fromkeys(record["point"] for record in records))
    for index, method in enumerate(dict.fromkeys(record["method"] for record in records)):
        method_records = [record for record in records if record["method"] == method]
        done = [record for record in method_records if record["status"] == DONE]
        positions = [points.index(record["point"]) for record in done]
        style = {"color": f"C{index}", "marker": _MARKERS[index % len(_MARKERS)]}
        time.plot(positions, [record["seconds"] for record in done], label=method, **style)
        memory.plot(positions, [max(record["extra_bytes"] / 1e6, 1) for record in done], **style)
        for record in method_records:
            if record["status"] == TIMED_OUT:
                time.plot(points.index(record["point"]), record["seconds"], mfc="none", **style)
    for panel, title in (time, "seconds (hollow: timed out)"), (memory, "extra peak memory, MB"):
        panel.set(xlabel=axis, ylabel=title)
        panel.set_xticks(
            range(len(points)), map(format_label, points), rotation=20 * (axis == "states")
        )
        panel.grid(alpha=0.3)
        if any(len(line.get_ydata()) for line in panel.lines):
            panel.set_yscale("log")
    size = "" if axis == "states" else f", {records[0]['states']:,} states"
    figure.suptitle(f"{family.rpartition('-')[0] if axis == 'gamma' else family}{size}")
    figure.legend(loc="outside right center")
    with write_atomically(path) as temporary:
        figure.savefig(temporary, dpi=110)
