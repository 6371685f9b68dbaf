"""Find the loosest tolerance at which a solver meets the error, and time it there."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

# The error allowed, relative to the largest value.
TARGET_ERROR = 1e-6
LOOSEST, TIGHTEST = 1e3, 1e-15
# A tolerance within this factor of the loosest changes the time by a few percent.
TOLERANCE_RESOLUTION = 2.0
# The search ends once an inaccurate run takes this fraction of the time of an accurate one.
TIME_RESOLUTION = 0.95
MAX_ATTEMPTS = 8


class Attempt(NamedTuple):
    tolerance: float | None
    seconds: float
    error: float


Run = Callable[[float | None], Attempt]


def search_tolerance(run: Run, tolerance: float | None, repeats: int) -> Iterator[Attempt]:
    """Yield the attempts of a search from `tolerance` (None: no search), then repeat the best."""
    attempts: list[Attempt] = []
    while len(attempts) < MAX_ATTEMPTS:
        attempts.append(run(tolerance))
        yield attempts[-1]
        if tolerance is None or (tolerance := choose_next_tolerance(attempts)) is None:
            break
    if best := find_fastest(attempts):
        for _ in range(repeats - 1):
            yield run(best.tolerance)


def find_fastest(attempts: list[Attempt]) -> Attempt | None:
    """Return the fastest attempt that met the error."""
    accurate = [attempt for attempt in attempts if attempt.error <= TARGET_ERROR]
    return min(accurate, key=lambda attempt: attempt.seconds, default=None)


def choose_next_tolerance(attempts: list[Attempt]) -> float | None:
    """Aim just below TARGET_ERROR, assuming error proportional to tolerance. None ends it."""
    tolerance, _, error = attempts[-1]
    if not math.isfinite(error) or TARGET_ERROR / TOLERANCE_RESOLUTION <= error <= TARGET_ERROR:
        return None
    accurate = [attempt for attempt in attempts if attempt.error <= TARGET_ERROR]
    inaccurate = [attempt for attempt in attempts if attempt.error > TARGET_ERROR]
    if accurate and inaccurate:
        tight, loose = max(accurate), min(inaccurate)
        is_close = loose.tolerance <= TOLERANCE_RESOLUTION * tight.tolerance
        if is_close or loose.seconds >= TIME_RESOLUTION * tight.seconds:
            return None
        return math.sqrt(tight.tolerance * loose.tolerance)
    factor = 0.75 * TARGET_ERROR / max(error, 1e-300)
    factor = min(factor, 100) if accurate else min(max(factor, 1e-4), 1 / TOLERANCE_RESOLUTION)
    if len(attempts) > 1 and attempts[-2].error == error:  # The last step changed nothing.
        factor = max(factor, 30) if accurate else min(factor, 1 / 30)
    proposed = min(max(tolerance * factor, TIGHTEST), LOOSEST)
    return None if proposed == tolerance else proposed
