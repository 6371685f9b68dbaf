"""Every set-up with several phases ends once the time limit has passed."""

import pytest

from sparse_bellman.bench.families import build_workload
from sparse_bellman.evaluation.evaluator import build_value_matrix
from sparse_bellman.graph.deadline import DeadlineError, limit_duration
from sparse_bellman.linalg.selection.factorizations import FACTORIZATIONS
from sparse_bellman.linalg.selection.factory import SolverFactory
from sparse_bellman.linalg.selection.plan import SolverPlan
from sparse_bellman.linalg.system import LinearSystem
from sparse_bellman.models.process import RewardProcess

PLANS = [
    SolverPlan("elimination", "GTH"),
    SolverPlan("ilu", "CG", preconditioner="MILU"),
    SolverPlan("multilevel", "CG", preconditioner="AMG"),
    SolverPlan("krylov", "CG", ordering="breadth-first"),
    SolverPlan("krylov", "CG", reduction="red-black"),
]


@pytest.mark.parametrize("plan", PLANS, ids=str)
def test_the_set_up_checks_the_deadline(plan):
    system = LinearSystem(build_value_matrix(RewardProcess(*build_workload("walk-0.99", 400))))
    with limit_duration(0), pytest.raises(DeadlineError):
        if plan.algorithm in FACTORIZATIONS:
            FACTORIZATIONS[plan.algorithm](plan, system)
        else:
            SolverFactory(plan).build_solver(system)
