"""Pure functions from measurements to solver plans, in the order in which they are tried.

Each `should_` function is one rule, which `scripts/ablate_solver.py` can switch off.
"""

import math
from dataclasses import replace

from sparse_bellman.linalg.convergence import StagnationCriterion
from sparse_bellman.linalg.selection import thresholds
from sparse_bellman.linalg.selection.features import MatrixFeatures
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.solvers.gth import FactorizationLimits

STAGNATED = "the solver before it stagnated"
_ILL_CONDITIONED = "the condition number is too large for a residual to bound the error"


def select_direct_plans(size: int, nnz: int) -> list[SolverPlan]:
    """Factorizations that beat iteration if they stay within their limits."""
    dense = SolverPlan("direct", "dense LU", "the system is small")
    if size <= thresholds.ALWAYS_DENSE_SIZE:
        return [dense]
    flops = min(size**3 / thresholds.DENSE_FLOPS_PER_SPARSE_FLOP, thresholds.MAX_SMALL_FLOPS)
    sparse = replace(dense, algorithm="sparse LU", limits=FactorizationLimits(flops, math.inf))
    if size <= thresholds.MAX_DENSE_SIZE:
        return [sparse, dense]
    reason = "the graph is acyclic or narrow, so fill is low"
    gth = SolverPlan("elimination", "GTH", reason, limits=_compute_low_fill_limits(size, nnz))
    return [sparse, gth] if size <= thresholds.MAX_SMALL_SIZE else [gth]


def select_iterative_plans(features: MatrixFeatures) -> list[SolverPlan]:
    plans = []
    if should_try_unpreconditioned(features):
        reason = "a symmetric walk on a group has few distinct eigenvalues"
        plans.append(SolverPlan("krylov", "CG", reason, is_deflated=should_deflate(features)))
    if should_try_deflated_sweeps(features):
        plans.append(_select_sweep_plan())
    if should_try_sor(features):
        reason = f"the matrix is symmetric, with condition number {features.condition:.0f}"
        sor = SolverPlan("gauss-seidel", "SOR", reason, ordering="multicolor", precision="float32")
        plans.append(sor)
    ilu, fallback = select_ilu_plans(features)
    amg = [] if is_expander(features) else select_amg_plans(features)
    ordered = [*amg, ilu] if should_start_with_amg(features) else [ilu, *amg]
    plans += [ordered[0], *(replace(plan, reason=STAGNATED) for plan in ordered[1:])]
    plans += [SolverPlan("ilu", "BiCGStab", STAGNATED, "ILUM"), fallback]
    limited = [_limit_by_cost(plan, plans[index:]) for index, plan in enumerate(plans[:-1])]
    return [*limited, _select_lu_plan(features, fallback), fallback]


def select_fallback_plans(size: int, nnz: int) -> list[SolverPlan]:
    """The last plan always applies, and always converges."""
    low_fill = _compute_low_fill_limits(size, nnz)
    entries = low_fill.max_entries + min(size**2, thresholds.FALLBACK_GTH_ENTRIES)
    limits = FactorizationLimits(low_fill.max_work + thresholds.FALLBACK_GTH_WORK, entries)
    gth = SolverPlan("elimination", "GTH", _ILL_CONDITIONED, limits=limits)
    multiprecision_limits = FactorizationLimits(thresholds.FALLBACK_MULTIPRECISION_WORK, entries)
    lu_limits = FactorizationLimits(math.inf, thresholds.FALLBACK_LU_ENTRIES)
    sweeps = SolverPlan("gauss-seidel", "SOR", STAGNATED, ordering="downwind", relaxation=1)
    return [
        gth,
        replace(gth, algorithm="multiprecision GTH", limits=multiprecision_limits, is_final=True),
        SolverPlan("direct", "sparse LU", STAGNATED, limits=lu_limits, is_final=True),
        replace(sweeps, stagnation=select_sweep_stagnation(size)),
    ]


def select_ilu_plans(features: MatrixFeatures) -> list[SolverPlan]:
    """Modified ILU, and then a variant without its risks: float64, and no relaxation."""
    is_large = features.condition > thresholds.MAX_SMALL_CONDITION
    fallback = SolverPlan(
        "ilu",
        "BiCGStab",
        STAGNATED,
        preconditioner="symmetric Gauss-Seidel",
        ordering=_select_ordering(features),
        reduction=_select_reduction(features, is_large and not has_dominant_successor(features)),
        stagnation=_create_criterion(thresholds.MAX_LAST_KRYLOV_ITERATIONS),
    )
    structure = "expands" if is_expander(features) else "is low-dimensional"
    relaxation = thresholds.MILU_RELAXATIONS[should_compensate_fully(features)]
    plan = replace(
        fallback,
        algorithm="CG" if should_use_cg(features) else "BiCGStab",
        reason=f"the graph {structure}, with asymmetry {features.asymmetry:.2f}",
        preconditioner="MILU",
        precision="float32",
        relaxation=0.0 if should_skip_compensation(features) else relaxation,
        is_deflated=should_deflate(features),
        is_sequential=should_factorize_sequentially(features),
    )
    return [plan, fallback]


def select_amg_plans(features: MatrixFeatures) -> list[SolverPlan]:
    """CG comes with BiCGStab behind it, since a sample can miss a few asymmetric rows."""
    plan = SolverPlan(
        "multilevel",
        "BiCGStab",
        f"the graph is low-dimensional, with condition number over {thresholds.MIN_AMG_CONDITION}",
        preconditioner="AMG",
        ordering=_select_ordering(features) if has_poor_locality(features) else None,
        reduction=_select_reduction(features, allows_red_black=True),
    )
    if not should_use_cg(features):
        return [plan]
    return [replace(plan, algorithm="CG"), plan]


def select_sweep_stagnation(size: int) -> StagnationCriterion:
    """For plain sweeps, which may need one for each row before the residual falls."""
    return StagnationCriterion(2 * size + 1000, thresholds.MAX_REMAINING_SWEEPS)


def _limit_by_cost(plan: SolverPlan, later_plans: list[SolverPlan]) -> SolverPlan:
    """Allow it the cost of the next solver that costs more. SOR predicts its own rate."""
    name, solve_costs = plan.preconditioner or plan.algorithm, thresholds.SOLVE_COSTS
    if name not in thresholds.ITERATION_COSTS:
        return plan
    costs = [solve_costs.get(other.preconditioner or "", 0) for other in later_plans]
    budget = next(cost for cost in costs if cost > solve_costs.get(name, 0))
    return replace(plan, stagnation=_create_criterion(budget / thresholds.ITERATION_COSTS[name]))


def _create_criterion(max_remaining: float) -> StagnationCriterion:
    return StagnationCriterion(round(max_remaining / thresholds.WINDOWS_PER_SOLVE), max_remaining)


def _select_lu_plan(features: MatrixFeatures, alternative: SolverPlan) -> SolverPlan:
    """It applies if the predicted fill makes it cheaper than `alternative`."""
    fill = thresholds.SOLVE_COSTS[str(alternative.preconditioner)] / thresholds.LU_COST_PER_FILL
    entries = min(fill * features.mean_degree * features.size, thresholds.FALLBACK_GTH_ENTRIES)
    return SolverPlan(
        "direct", "sparse LU", STAGNATED, limits=FactorizationLimits(math.inf, entries)
    )


def _compute_low_fill_limits(size: int, nnz: int) -> FactorizationLimits:
    work, entries = thresholds.LOW_FILL_WORK * (nnz + size), thresholds.LOW_FILL_ENTRIES * nnz
    return FactorizationLimits(work, entries + size, thresholds.LOW_FILL_FRONT_SIZE)


def _select_sweep_plan() -> SolverPlan:
    return SolverPlan(
        "gauss-seidel",
        "block Gauss-Seidel",
        "the graph is a directed expander, so only the constant mode is slow",
        precision="float32",
        is_deflated=True,
    )


def _select_ordering(features: MatrixFeatures) -> str | None:
    if should_order_downwind(features):
        return "downwind"
    return "breadth-first" if should_order_breadth_first(features) else None


def _select_reduction(features: MatrixFeatures, allows_red_black: bool) -> str | None:
    if should_eliminate_empty_rows(features):
        return "empty-row"
    return "red-black" if allows_red_black and should_reduce_red_black(features) else None


def is_symmetric(features: MatrixFeatures) -> bool:
    is_sampled = features.size > thresholds.MIN_SYMMETRY_SAMPLE_SIZE
    return is_sampled and features.asymmetry < thresholds.MAX_SYMMETRIC_ASYMMETRY


def is_expander(features: MatrixFeatures) -> bool:
    """Only a few modes are then slow, and coarse grids would be dense."""
    return features.dimension > thresholds.MIN_EXPANDER_DIMENSION


def has_low_degree(features: MatrixFeatures) -> bool:
    return features.mean_degree <= thresholds.MAX_LOW_DEGREE


def has_poor_locality(features: MatrixFeatures) -> bool:
    return features.distant_fraction > 1 / 2


def has_dominant_successor(features: MatrixFeatures) -> bool:
    is_convective = features.asymmetry > thresholds.MAX_DIFFUSIVE_ASYMMETRY
    return is_convective and features.dominant_fraction > thresholds.MIN_DOMINANT_FRACTION


def is_rapidly_mixing(features: MatrixFeatures) -> bool:
    return is_expander(features) and has_poor_locality(features)


def should_try_unpreconditioned(features: MatrixFeatures) -> bool:
    is_group = features.is_homogeneous and not has_low_degree(features)
    return is_group and is_symmetric(features) and is_expander(features)


def should_try_deflated_sweeps(features: MatrixFeatures) -> bool:
    """Where edges are often reversed or follow a flow, ILU gains far more in each step."""
    is_one_way = features.asymmetry > thresholds.MIN_ONE_WAY_ASYMMETRY
    return is_one_way and is_rapidly_mixing(features) and not should_order_downwind(features)


def should_try_sor(features: MatrixFeatures) -> bool:
    """It needs half the memory of ILU, but gains only from the shift, not from any row sum."""
    is_easy = features.condition <= thresholds.MAX_SOR_CONDITION and features.shift_fraction > 2 / 3
    is_local = not (has_poor_locality(features) or is_expander(features))
    return is_easy and is_local and is_symmetric(features) and has_low_degree(features)


def should_start_with_amg(features: MatrixFeatures) -> bool:
    """Not for strong convection, or an order that causes little fill: ILU is then nearly exact.

    In three dimensions any drift leaves ILU few steps, and the set-up of AMG costs more.
    """
    is_diffusive = features.asymmetry <= thresholds.MAX_DIFFUSIVE_ASYMMETRY
    setup_cost = max(features.mean_degree / thresholds.AMG_REFERENCE_DEGREE, 1) ** 2
    return (
        features.condition > thresholds.MIN_AMG_CONDITION * setup_cost
        and features.non_dominant_weight > thresholds.MAX_CONVECTIVE_SPREAD
        and features.fill_weight > thresholds.MIN_SIGNIFICANT_FILL
        and not is_expander(features)
        and (features.dimension < thresholds.MAX_PLANAR_DIMENSION or is_diffusive)
    )


def should_use_cg(features: MatrixFeatures) -> bool:
    return is_symmetric(features)


def should_order_downwind(features: MatrixFeatures) -> bool:
    """In that order, half of the non-dominant weight causes fill; the given one may cause less."""
    spread = features.non_dominant_weight
    is_diffuse = is_expander(features) and spread > thresholds.MAX_CONVECTIVE_SPREAD
    is_improvable = features.fill_weight >= spread / 4
    return has_dominant_successor(features) and is_improvable and not is_diffuse


def should_order_breadth_first(features: MatrixFeatures) -> bool:
    return has_poor_locality(features) and not is_expander(features)


def should_eliminate_empty_rows(features: MatrixFeatures) -> bool:
    return features.empty_fraction > 1 / 2


def should_reduce_red_black(features: MatrixFeatures) -> bool:
    """On a directed expander no two paths meet, so the complement would have many more entries."""
    is_bipartite = features.triangle_fraction < thresholds.MAX_BIPARTITE_TRIANGLES
    is_directed_expander = is_expander(features) and not is_symmetric(features)
    return is_bipartite and has_low_degree(features) and not is_directed_expander


def should_skip_compensation(features: MatrixFeatures) -> bool:
    """Dropped fill belongs on the diagonal only if it leads back near its row, and matters."""
    is_small = features.fill_weight < thresholds.MIN_SIGNIFICANT_FILL
    is_nearly_exact = is_small and not _select_ordering(features)
    return is_nearly_exact or features.girth > thresholds.MAX_SHORT_CYCLE


def should_compensate_fully(features: MatrixFeatures) -> bool:
    """That is unstable for pure diffusion with dead ends, and where most edges lead far away."""
    has_few_shortcuts = features.distant_fraction < thresholds.MAX_SHORTCUT_FRACTION
    is_local = has_few_shortcuts or not is_expander(features)
    return is_local and features.asymmetry > thresholds.MAX_NEARLY_SYMMETRIC_ASYMMETRY


def should_factorize_sequentially(features: MatrixFeatures) -> bool:
    """Where the flow cycles through all indices, the blocks would multiply the iterations."""
    is_nearly_exact = features.fill_weight < thresholds.MIN_SIGNIFICANT_FILL
    is_cut = features.off_block_weight > max(features.fill_weight, thresholds.MIN_OFF_BLOCK_WEIGHT)
    return is_nearly_exact and is_cut and not (is_expander(features) or _select_ordering(features))


def should_deflate(features: MatrixFeatures) -> bool:
    """On an expander the constant mode is the only slow one, so that pays at shorter horizons."""
    has_constant_mode = features.shift_fraction == 1 and not features.is_transposed
    is_isolated = is_expander(features) and features.fill_weight > thresholds.MIN_SIGNIFICANT_FILL
    limit = thresholds.MAX_SMALL_CONDITION if is_isolated else thresholds.MIN_AMG_CONDITION
    return has_constant_mode and features.condition > limit
