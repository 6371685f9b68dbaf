"""BLAS-1 operations, and the vector updates of Krylov methods fused into one pass each.

Vectors are float32 or float64 with at least `stop` entries. Scalars have the vectors' dtype.
"""

from typing import Any, NamedTuple

import numpy as np

from sparse_bellman.backends.cpu.arrays import Array, uint64
from sparse_bellman.backends.cpu.jit import fast_kernel, helper

# Sums run in the vectors' own precision over this many entries, and in float64 across chunks.
_CHUNK_SIZE = 2048


class KrylovVectors(NamedTuple):
    x: Array  # The iterate.
    r: Array  # Its residual.
    p: Array  # The search direction.
    v: Array  # The operator times p.


@helper
def _to_magnitude_bits(value: Any) -> Any:
    """|value| as the bits of a float32, whose maximum vectorizes and propagates NaN."""
    return np.int32(np.float32(value).view(np.int32) & np.int32(0x7FFFFFFF))


@helper
def _from_magnitude_bits(bits: Any) -> Any:
    return np.int32(bits).view(np.float32)


@fast_kernel
def compute_dot_products(
    start: int, stop: int, x: Array, a: Array, b: Array
) -> tuple[float, float, float]:
    """Return x.x, x.a and x.b."""
    xx = xa = xb = 0.0
    for first in range(start, stop, _CHUNK_SIZE):
        chunk_x = chunk_a = chunk_b = x.dtype.type(0)
        for i in range(uint64(first), uint64(min(first + _CHUNK_SIZE, stop))):
            chunk_x += x[i] * x[i]
            chunk_a += x[i] * a[i]
            chunk_b += x[i] * b[i]
        xx, xa, xb = xx + chunk_x, xa + chunk_a, xb + chunk_b
    return xx, xa, xb


@fast_kernel
def compute_weighted_dot(start: int, stop: int, x: Array, y: Array, weights: Array) -> float:
    """Return sum(x * y * weights)."""
    total = 0.0
    for first in range(start, stop, _CHUNK_SIZE):
        chunk_sum = x.dtype.type(0)
        for i in range(uint64(first), uint64(min(first + _CHUNK_SIZE, stop))):
            chunk_sum += x[i] * y[i] * weights[i]
        total += chunk_sum
    return total


@fast_kernel
def compute_max_norm(start: int, stop: int, x: Array) -> float:
    """Return max|x|, rounded to float32."""
    bits = np.int32(0)
    for i in range(uint64(start), uint64(stop)):
        bits = max(bits, _to_magnitude_bits(x[i]))
    return _from_magnitude_bits(bits)


@fast_kernel
def normalize_rhs(
    start: int, stop: int, rhs: Array, divisor: float, pivots: Array, out: Array
) -> None:
    """Write out = rhs / (divisor * pivots)."""
    for i in range(uint64(start), uint64(stop)):
        out[i] = rhs[i] / (divisor * pivots[i])


@fast_kernel
def scale_vector(start: int, stop: int, x: Array, factor: float, out: Array) -> None:
    """Write out = factor * x."""
    for i in range(uint64(start), uint64(stop)):
        out[i] = factor * x[i]


@fast_kernel
def axpby(start: int, stop: int, a: Any, x: Array, b: Any, y: Array) -> None:
    """Update y = a x + b y."""
    for i in range(uint64(start), uint64(stop)):
        y[i] = a * x[i] + b * y[i]


@fast_kernel
def update_cg_vectors(
    start: int, stop: int, alpha: Any, vectors: KrylovVectors, weights: Array
) -> tuple[float, float]:
    """Update x += alpha p and r -= alpha v. Return max|r| and the weighted r.r."""
    x, r, p, v = vectors
    bits, square = np.int32(0), 0.0
    for first in range(start, stop, _CHUNK_SIZE):
        chunk_sum = r.dtype.type(0)
        for i in range(uint64(first), uint64(min(first + _CHUNK_SIZE, stop))):
            x[i] += alpha * p[i]
            r[i] -= alpha * v[i]
            chunk_sum += r[i] * r[i] * weights[i]
            bits = max(bits, _to_magnitude_bits(r[i]))
        square += chunk_sum
    return _from_magnitude_bits(bits), square


@fast_kernel
def initialize_bicgstab(start: int, stop: int, vectors: KrylovVectors, shadow: Array) -> float:
    """Write x = 0, p = r and the float32 shadow residual. Return shadow.r.

    The shadow is r plus hashed noise: where r has a single nonzero, r alone breaks down at once.
    """
    x, r, p, _ = vectors
    rho = 0.0
    for i in range(uint64(start), uint64(stop)):
        noise = np.int32(np.uint32(i * i * uint64(2654435761) >> uint64(7)))
        x[i], p[i], shadow[i] = 0, r[i], r[i] + np.float32(noise) * np.float32(1e-12)
        rho += shadow[i] * r[i]
    return rho


@fast_kernel
def update_bicgstab_residual(
    start: int, stop: int, alpha: Any, r: Array, v: Array, shadow: Array
) -> tuple[float, float]:
    """Update r -= alpha v. Return max|r| and shadow.r."""
    bits, rho = np.int32(0), 0.0
    for first in range(start, stop, _CHUNK_SIZE):
        chunk_sum = r.dtype.type(0)
        for i in range(uint64(first), uint64(min(first + _CHUNK_SIZE, stop))):
            r[i] -= alpha * v[i]
            chunk_sum += r[i] * shadow[i]
            bits = max(bits, _to_magnitude_bits(r[i]))
        rho += chunk_sum
    return _from_magnitude_bits(bits), rho


@fast_kernel
def update_bicgstab_vectors(
    start: int, stop: int, alpha: Any, omega: Any, beta: Any, vectors: KrylovVectors, t: Array
) -> float:
    """Update x += alpha p + omega r, r -= omega t and p = r + beta (p - omega v). Return max|r|."""
    x, r, p, v = vectors
    bits = np.int32(0)
    for first in range(start, stop, _CHUNK_SIZE):
        for i in range(uint64(first), uint64(min(first + _CHUNK_SIZE, stop))):
            x[i] += alpha * p[i] + omega * r[i]
        for i in range(uint64(first), uint64(min(first + _CHUNK_SIZE, stop))):
            r[i] = residual = r[i] - omega * t[i]
            p[i] = residual + beta * (p[i] - omega * v[i])
            bits = max(bits, _to_magnitude_bits(residual))
    return _from_magnitude_bits(bits)
