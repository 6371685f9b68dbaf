"""The colors of values in a heat map."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.colors import Normalize

LOG_DECADES = 12
INFINITIES = {
    "+\N{INFINITY}": (np.inf, "#ff9de2"),
    "\N{MINUS SIGN}\N{INFINITY}": (-np.inf, "#b9b9b9"),
}


def choose_norm(finite: np.ndarray, log: bool) -> Normalize:
    from matplotlib import colors

    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if high - low <= 1e-12 * abs(high):  # Differences this small are rounding.
        margin = abs(high) / 10 or 1
        return colors.Normalize(low - margin, high + margin)
    if not log or high - low < 0.9 * max(high, -low):  # Within one decade, it would gain nothing.
        return colors.Normalize(low, high)
    sizes = np.abs(finite[finite != 0])
    threshold = max(sizes.min(), sizes.max() / 10**LOG_DECADES)
    if low > -threshold and threshold < high:
        return colors.LogNorm(threshold, high, clip=True)
    return colors.SymLogNorm(threshold, vmin=low, vmax=high)
