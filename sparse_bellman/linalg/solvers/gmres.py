"""Restarted GMRES (Saad and Schultz 1986) from SciPy, as a Krylov method."""

from contextlib import suppress

import numpy as np

from sparse_bellman.backends.cpu.arrays import allocate_vectors
from sparse_bellman.linalg.convergence import ConvergenceMonitor
from sparse_bellman.linalg.interfaces import LinearOperator, Preconditioner
from sparse_bellman.linalg.residual import compute_max_norm


def run_gmres(
    operator: LinearOperator,
    preconditioner: Preconditioner,
    r: np.ndarray,
    convergence: ConvergenceMonitor,
    restart: int,
) -> np.ndarray:
    """The preconditioner is applied here, on the right: SciPy would apply it on the left."""
    from scipy.sparse import linalg

    size, rhs, monitor = operator.size, r[:-1], convergence.monitor
    rhs_norm, (padded,) = compute_max_norm(rhs), allocate_vectors(1, size, operator.dtype)
    x, is_running = np.zeros_like(rhs), rhs_norm > 0

    def apply_preconditioner(z: np.ndarray) -> np.ndarray:
        padded[:-1] = z
        return preconditioner.apply_inverse(padded)

    def apply_operator(z: np.ndarray) -> np.ndarray:
        out = np.empty_like(r)
        operator.apply_matrix(apply_preconditioner(z), out, None, None)
        return out[:-1]

    def count_iteration(relative_norm: float) -> None:
        nonlocal is_running
        is_running = convergence.should_continue(relative_norm * rhs_norm)
        if monitor.seconds >= monitor.time_limit:
            raise TimeoutError

    product = linalg.LinearOperator((size, size), apply_operator, dtype=operator.dtype)
    # One cycle for each call: SciPy has no other way to stop early and keep its iterate.
    with suppress(TimeoutError):
        while is_running:
            is_running = False
            x, _ = linalg.gmres(
                product,
                rhs,
                x,
                rtol=convergence.target / rhs_norm,
                atol=0.0,
                restart=int(min(restart, monitor.remaining_iterations)),
                maxiter=1,
                callback=count_iteration,
                callback_type="pr_norm",
            )
    return apply_preconditioner(x)
