"""Powers and exponentials of small matrices by repeated squaring, at a cost of log(steps).

A squaring doubles the error, so float64 would lose as many digits as the number of steps has.
Fixed-point arithmetic with that many more digits loses none. A sum or an integral is the last
column of a power of [[P, x], [0, 1]] (Van Loan 1978), with x scaled to keep its norm below 2.
"""

import math

import numpy as np

from sparse_bellman.backends.cpu.kernels.residuals import multiply_exactly
from sparse_bellman.linalg.monitor import SolveMonitor
from sparse_bellman.linalg.powers import fixed_point
from sparse_bellman.linalg.residual import compute_max_norm
from sparse_bellman.linalg.solution import Solution
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.rounding import EPSILON, SAFETY_FACTOR

MAX_SIZE = 1_000

_MAX_STEPS = 1e30
_RESULT_BITS = 50
_TAYLOR_NORM_BITS = 8  # The Taylor series is that of a matrix with a norm of at most 2^-8.

# The rounding of a product counts 8 times for each step, between two powers of norm 2; doubled.
_ERRORS_PER_STEP = 64


def estimate_entries(size: int, steps: float) -> float:
    """How many matrix entries a sweep visits in the time of squaring; inf past the limits."""
    if size > MAX_SIZE or steps > _MAX_STEPS:
        return math.inf
    return 50.0 * size**3 + 1e4 * size**2 + 1e7


def square_exponential(
    system: LinearSystem,
    vector: np.ndarray,
    time: float,
    max_rate: float,
    is_cumulative: bool,
    monitor: SolveMonitor,
) -> Solution:
    """exp(-time A) x or its integral. `max_rate` is at least 1 / time and A's diagonal."""
    matrix, size = system.matrix, system.size
    squaring_count = math.ceil(math.log2(3 * max_rate * time)) + _TAYLOR_NORM_BITS
    power = _AugmentedPower(system, vector, 2**squaring_count, is_cumulative)
    rates = np.pad(matrix.off_diagonal.toarray(), (0, 1))
    rates[:size, size] = matrix.compute_shifted_row_sums()
    mantissa, exponent = math.frexp(time)
    generator = power.convert_sum(
        *multiply_exactly(np.ldexp(rates, exponent - squaring_count), mantissa)
    )
    generator[:, range(size + 1), range(size + 1)] -= generator.sum(axis=2)
    generator = power.insert_vector(fixed_point.propagate_carries(generator))
    step = identity = power.convert_sum(np.eye(size + 1))
    for degree in range(_count_taylor_terms(power.product_error), 0, -1):
        product = fixed_point.multiply_matrices(generator, step)
        step = identity + fixed_point.divide_matrix(product, degree)
        if not monitor.add_iterations():
            break
    return power.apply_power(step, math.ldexp(time, -squaring_count), 0.0, monitor)


def square_steps(
    system: LinearSystem,
    row_excess: np.ndarray,
    vector: np.ndarray,
    steps: int,
    is_cumulative: bool,
    monitor: SolveMonitor,
) -> Solution:
    """P^steps x or, for x >= 0, the sum of the lower powers, each row over 1 + `row_excess`."""
    power = _AugmentedPower(system, vector, steps, is_cumulative)
    probabilities = np.pad(system.matrix.off_diagonal.toarray(), (0, 1))
    probabilities[-1, -1] = 1.0
    step = power.convert_sum(probabilities, -np.append(row_excess, 0.0)[:, None] * probabilities)
    second_order_error = 8 * ((system.matrix.max_row_length + 3) * EPSILON) ** 2
    return power.apply_power(power.insert_vector(step), 1.0, second_order_error, monitor)


class _AugmentedPower:
    """The precision and the scaling of one power of an augmented matrix."""

    def __init__(
        self, system: LinearSystem, vector: np.ndarray, steps: int, is_cumulative: bool
    ) -> None:
        self._system, self._vector = system, vector
        self._steps, self._is_cumulative = steps, is_cumulative
        step_bits, entry_count = steps.bit_length(), (system.size + 1) ** 2
        self._vector_exponent = math.frexp(compute_max_norm(vector))[1] + step_bits
        # A sum may be as small as its first term, which is scaled down by `steps`.
        bits = _RESULT_BITS + step_bits * (1 + is_cumulative) + math.log2(512 * entry_count)
        self._limb_count = math.ceil(bits / fixed_point.LIMB_BITS)
        self.product_error = entry_count * self._limb_count * fixed_point.BASE**-self._limb_count

    def convert_sum(self, *terms: np.ndarray) -> np.ndarray:
        limbs = [fixed_point.convert_to_limbs(term, self._limb_count) for term in terms]
        return fixed_point.propagate_carries(sum(limbs[1:], limbs[0]))

    def insert_vector(self, limbs: np.ndarray) -> np.ndarray:
        limbs[:, :-1, -1] = self.convert_sum(np.ldexp(self._vector, -self._vector_exponent))
        return limbs

    def apply_power(
        self, step: np.ndarray, step_time: float, step_error: float, monitor: SolveMonitor
    ) -> Solution:
        """`step` takes `step_time`, and its entries have the relative error `step_error`."""
        power = step
        for bit in f"{self._steps:b}"[1:]:
            if monitor.is_limit_reached:
                break
            power = fixed_point.multiply_matrices(power, power)
            if bit == "1":
                power = fixed_point.multiply_matrices(power, step)
            monitor.add_iterations()
        if monitor.is_limit_reached:
            return Solution(np.zeros(len(self._vector)), math.inf, 0.0)
        matrix, vector = fixed_point.convert_to_floats(power), self._vector
        error = _ERRORS_PER_STEP * self._steps * self.product_error
        order = 1 if self._system.is_transposed else np.inf
        if self._is_cumulative:
            values = np.ldexp(step_time * matrix[:-1, -1], self._vector_exponent)
            error = np.ldexp(step_time * error, self._vector_exponent)
            magnitudes = np.abs(values)
        else:
            matrix = (matrix.T if self._system.is_transposed else matrix)[:-1, :-1]
            values, error = matrix @ vector, error * np.linalg.norm(vector, order)
            magnitudes = np.abs(matrix) @ np.abs(vector)
        relative_error = (len(vector) + 3) * EPSILON + math.expm1(min(self._steps * step_error, 99))
        error += relative_error * np.linalg.norm(magnitudes, order)
        return Solution(values, float(SAFETY_FACTOR * error), float(np.linalg.norm(values, order)))


def _count_taylor_terms(max_error: float) -> int:
    """The degree at which twice the next term, which bounds the remainder, is small enough."""
    degree = 1
    while 2 * 2.0 ** (-_TAYLOR_NORM_BITS * (degree + 1)) / math.factorial(degree + 1) > max_error:
        degree += 1
    return degree
