"""The axes and the legend of a plot."""

from typing import TYPE_CHECKING, Any

from sparse_bellman.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def add_legend(ax: Axes, handles: list[Any], labels: list[str], **style: Any) -> None:
    # The labels are set afterwards, since matplotlib may hide one that starts with an underscore.
    texts = ax.legend(handles, [""] * len(labels), **style).get_texts()
    for text, label in zip(texts, labels, strict=True):
        text.set(text=label, parse_math=False)


def get_axes(given: Axes | None, size: tuple[float, float]) -> Axes:
    if given is not None:
        return given
    return import_extra("matplotlib.pyplot", "plot").subplots(figsize=size, layout="compressed")[1]
