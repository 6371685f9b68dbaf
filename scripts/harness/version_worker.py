"""Time solves on request, with whichever sparse_bellman is first on PYTHONPATH.

Each line of stdin is the path of a workload file, and each line of stdout a JSON reply. Only the
public API of version 0.1.0 is used.
"""

import json
import logging
import sys
from functools import lru_cache
from logging.handlers import BufferingHandler
from time import perf_counter
from typing import Any

import sparse_bellman as sb
from harness.workload_file import load_arrays

RTOL = 1e-6
SAMPLE_SIZE = 200

_load_arrays_once = lru_cache(maxsize=1)(load_arrays)


def time_solve(path: str, time_limit: float) -> dict[str, Any]:
    """Time the construction of the model and its solve, and sample the values."""
    matrix, rewards, gamma = _load_arrays_once(path)
    model_class, solve = (
        (sb.MDP, sb.optimize) if rewards.ndim == 2 else (sb.RewardProcess, sb.evaluate)
    )
    start = perf_counter()
    result = solve(model_class(matrix, rewards, gamma), rtol=RTOL, time_limit=time_limit)
    return {
        "seconds": perf_counter() - start,
        "method": result.method,
        "iterations": int(result.iterations),
        "error_bound": float(result.error_bound),
        "values": result.values[:: len(rewards) // SAMPLE_SIZE + 1].tolist(),
    }


def main() -> None:
    compilations, logger = BufferingHandler(10**6), logging.getLogger("sparse_bellman.compile")
    logger.setLevel(logging.INFO)
    logger.addHandler(compilations)
    for line in sys.stdin:
        compilations.flush()
        try:
            reply = time_solve(line.rstrip("\n"), float(sys.argv[1]))
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply | {"has_compiled": bool(compilations.buffer)}), flush=True)


if __name__ == "__main__":
    main()
