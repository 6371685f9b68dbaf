"""The methods that users choose from. Each is a frozen set of settings that yields solver plans."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import ClassVar, Literal

from sparse_bellman.errors import ModelError
from sparse_bellman.linalg.interfaces import InnerSolver, SolverStage, StageDescription
from sparse_bellman.linalg.selection import rules, thresholds
from sparse_bellman.linalg.selection.factorizations import FACTORIZATIONS
from sparse_bellman.linalg.selection.features import sample_matrix_features
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.system import LinearSystem

_ORDERINGS = {"coloured": "multicolor", "natural": None, "reverse": "reverse", "flow": "downwind"}


def validate_choice(value: object, parameter_name: str, choices: Collection[object]) -> None:
    if value not in tuple(choices):
        listed = ", ".join(map(repr, choices))
        raise ModelError(f"{parameter_name}={value!r} is invalid; choose from {listed}")


class Method(ABC):
    """How to solve. The error bound is the same for all methods."""

    is_requested: ClassVar[bool] = True

    @abstractmethod
    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        """Each plan is tried when the one before it has stagnated, or does not apply."""

    def iter_stages(self, system: LinearSystem) -> Iterator[SolverStage]:
        for plan in self.iter_plans(system):
            reason = "as requested" if self.is_requested else f"since {plan.reason}"
            description = StageDescription(plan.method, f"{plan}, {reason}", self.is_requested)
            yield SolverStage(description, _create_builder(plan), plan.is_final)


@dataclass(frozen=True)
class Auto(Method):
    """Selects a solver from the model's structure. `result.reason` says which ran, and why."""

    is_requested = False

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        yield from rules.select_direct_plans(system.size, system.matrix.nnz)
        if system.size > thresholds.MAX_DENSE_SIZE:  # Iteration cannot do better than a dense LU.
            yield from rules.select_iterative_plans(sample_matrix_features(system))
        yield from rules.select_fallback_plans(system.size, system.matrix.nnz)


@dataclass(frozen=True)
class Direct(Method):
    """Dense LU for small models and sparse LU otherwise, with iterative refinement.

    Raises ModelError where the factors are predicted not to fit in memory.
    """

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        yield from rules.select_direct_plans(system.size, system.matrix.nnz)
        if system.size > thresholds.MAX_DENSE_SIZE:
            yield SolverPlan("direct", "sparse LU")
        fallback_plans = rules.select_fallback_plans(system.size, system.matrix.nnz)
        yield from (plan for plan in fallback_plans if plan.method == "elimination")


@dataclass(frozen=True)
class Jacobi(Method):
    """Threaded sweeps of v <- r + gamma P v, with self-loops divided out.

    Each reduces the error by a factor gamma or better.

    Attributes:
        shift: In each sweep, also add the constant that brings the mean residual to 0 (MacQueen
            1966). The error then falls as fast as the chain mixes, whatever gamma is. If that
            stagnates, plain sweeps follow.
    """

    shift: bool = False

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        plan = SolverPlan("jacobi", "Jacobi", precision=_select_precision(system))
        if self.shift:
            yield replace(plan, is_deflated=True)
        yield replace(plan, stagnation=rules.select_sweep_stagnation(system.size))


@dataclass(frozen=True)
class GaussSeidel(Method):
    """Gauss-Seidel or SOR, with self-loops divided out. Without relaxation it always converges.

    Attributes:
        ordering: "coloured" is a multicolor ordering, which uses all threads. "natural", "reverse"
            and "flow" (downwind: each state after its most probable successor) use one.
        relaxation: The factor on each update, between 0 and 2. None is Young's optimum where P
            looks symmetric, and 1 elsewhere.
    """

    ordering: Literal["coloured", "natural", "reverse", "flow"] = "coloured"
    relaxation: float | None = None

    def __post_init__(self) -> None:
        validate_choice(self.ordering, "ordering", _ORDERINGS)
        factor = self.relaxation
        if factor is not None and not (isinstance(factor, Real) and 0 < factor < 2):
            raise ModelError(
                f"relaxation={factor!r} is invalid; give a number between 0 and 2, or None"
            )

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        ordering, precision = _ORDERINGS[self.ordering], _select_precision(system)
        plan = SolverPlan("gauss-seidel", "SOR", ordering=ordering, precision=precision)
        is_sampled = self.relaxation is None and system.size > thresholds.MIN_SYMMETRY_SAMPLE_SIZE
        asymmetry = sample_matrix_features(system).asymmetry if is_sampled else 1
        if asymmetry < thresholds.MAX_NEARLY_SYMMETRIC_ASYMMETRY:
            yield plan
        stagnation = rules.select_sweep_stagnation(system.size)
        yield replace(plan, relaxation=self.relaxation or 1, stagnation=stagnation)


@dataclass(frozen=True)
class ILU(Method):
    """CG or BiCGStab, preconditioned by a modified incomplete LU. It suits chains that drift."""

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        plan, fallback = rules.select_ilu_plans(sample_matrix_features(system))
        yield replace(plan, stagnation=thresholds.REQUESTED_STAGNATION)
        yield fallback


@dataclass(frozen=True)
class Multilevel(Method):
    """CG or BiCGStab, preconditioned by algebraic multigrid. It suits long horizons."""

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        *trial_plans, plan = rules.select_amg_plans(sample_matrix_features(system))
        yield from trial_plans
        yield replace(plan, stagnation=thresholds.REQUESTED_STAGNATION)


@dataclass(frozen=True)
class GMRES(Method):
    """Restarted GMRES, from `scipy.sparse.linalg`.

    Attributes:
        restart: The iterations between restarts. It holds `restart + 1` vectors.
        preconditioner: "ilu", "multilevel", None, or "auto": both, in the default method's order.
    """

    restart: int = 20
    preconditioner: Literal["auto", "ilu", "multilevel"] | None = "auto"

    def __post_init__(self) -> None:
        validate_choice(self.preconditioner, "preconditioner", ("auto", "ilu", "multilevel", None))
        if not isinstance(self.restart, Integral) or self.restart < 1:
            raise ModelError(f"restart={self.restart!r} is invalid; give an integer from 1")

    def iter_plans(self, system: LinearSystem) -> Iterator[SolverPlan]:
        stagnation = thresholds.REQUESTED_STAGNATION._replace(window_size=20 * self.restart + 200)
        plain = SolverPlan("gmres", "GMRES", restart=self.restart, stagnation=stagnation)
        if self.preconditioner is None:
            yield plain
            return
        features = sample_matrix_features(system)
        ilu = rules.select_ilu_plans(features)[0]
        plain = replace(plain, ordering=ilu.ordering)
        amg = replace(plain, preconditioner="AMG")
        ilu = replace(plain, preconditioner="MILU", relaxation=ilu.relaxation)
        ilu = replace(ilu, precision=_select_precision(system))
        both = [amg, ilu] if rules.should_start_with_amg(features) else [ilu, amg]
        yield from {"ilu": [ilu], "multilevel": [amg], "auto": both}[self.preconditioner]


METHODS: dict[str, Method] = {
    "auto": Auto(),
    "jacobi": Jacobi(),
    "gauss-seidel": GaussSeidel(),
    "gmres": GMRES(),
    "direct": Direct(),
    "ilu": ILU(),
    "multilevel": Multilevel(),
}


def resolve_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    validate_choice(method, "method", tuple(METHODS))
    return METHODS[method]


def _create_builder(plan: SolverPlan) -> Callable[[LinearSystem], InnerSolver | None]:
    if plan.algorithm in FACTORIZATIONS:
        return partial(FACTORIZATIONS[plan.algorithm], plan)
    # Importing the iterative solvers takes longer than solving a small model.
    from sparse_bellman.linalg.selection.factory import SolverFactory

    return SolverFactory(plan).build_solver


def _select_precision(system: LinearSystem) -> str:
    is_well_conditioned = system.matrix.shift * thresholds.MAX_FLOAT32_SWEEP_CONDITION >= 1
    is_large = system.size > thresholds.MAX_SMALL_SIZE
    return "float32" if is_well_conditioned and is_large else "float64"
