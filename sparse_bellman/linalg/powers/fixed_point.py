"""Dense matrices in fixed-point arithmetic of any precision, multiplied exactly by BLAS.

A matrix is an array of shape (limb_count, n, n). Limb i holds integers, in units of
BASE^-(i + 1), small enough that float64 sums their products without rounding (Ozaki et al. 2012).
Magnitudes must stay below 2.
"""

import numpy as np

LIMB_BITS = 19
BASE = 2.0**LIMB_BITS


def convert_to_limbs(values: np.ndarray, limb_count: int) -> np.ndarray:
    """Each entry errs by at most half a unit of the last limb."""
    limbs, remainder = np.empty((limb_count, *values.shape)), values
    for limb in limbs:
        remainder = remainder * BASE
        remainder -= np.rint(remainder, out=limb)
    return limbs


def convert_to_floats(limbs: np.ndarray) -> np.ndarray:
    """Each entry has a relative error of at most 2 EPSILON, if carries have been propagated."""
    values = np.zeros(limbs.shape[1:])
    for limb in limbs[::-1]:
        values = (values + limb) / BASE
    return values


def propagate_carries(limbs: np.ndarray) -> np.ndarray:
    """In place, reduce all limbs but the first to at most BASE / 2."""
    for index in range(len(limbs) - 1, 0, -1):
        carry = np.rint(limbs[index] / BASE)
        limbs[index] -= carry * BASE
        limbs[index - 1] += carry
    return limbs


def multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each entry errs by at most n * limb_count units of the last limb."""
    product = np.zeros((len(left) + 1, left.shape[1], right.shape[2]))
    for index, limb in enumerate(left):
        product[index + 1 :] += limb @ right[: len(left) - index]
    return propagate_carries(product)[:-1]


def divide_matrix(limbs: np.ndarray, divisor: int) -> np.ndarray:
    """Long division by a small integer. Each entry errs by at most one unit of the last limb."""
    quotient, remainder = np.empty_like(limbs), np.zeros(limbs.shape[1:])
    for index, limb in enumerate(limbs):
        quotient[index], remainder = np.divmod(remainder * BASE + limb, divisor)
    return propagate_carries(quotient)
