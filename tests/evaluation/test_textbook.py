"""The gridworld tables of two textbooks, with every method.

S. Zhao, "Mathematical Foundations of Reinforcement Learning", and R. Sutton and A. Barto,
"Reinforcement Learning: An Introduction".
"""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparse_bellman as sb
from sparse_bellman.evaluation.methods import METHODS

GRIDS = Path(__file__).parents[2] / "data" / "grids"
OPTIMIZERS = ["auto", "value-iteration", "policy-iteration", "modified-policy-iteration"]
PRINTED_TOLERANCE = 0.0501  # The books print one decimal.


@pytest.fixture(scope="module")
def tables(reference):
    books = json.loads((reference / "textbook.json").read_text())
    return books["zhao"]["tables"] + books["sutton_barto"]["tables"]


def build_world(table):
    if "layout" in table:
        names = ("boundary", "forbidden", "target")
        rules = {f"{name}_reward": table[f"r_{name}"] for name in names}
        return sb.GridWorld.from_text(table["layout"], step_reward=table["r_other"], **rules)
    if "jumps" in table:
        jumps = [(jump["cell"], jump["to"], jump["reward"]) for jump in table["jumps"]]
        return sb.GridWorld.read(GRIDS / "sutton-barto-5x5.txt", moves=4, jumps=jumps)
    return build_corner_world()


def build_corner_world():
    rewards = {"step_reward": -1, "boundary_reward": 0, "target_reward": 0}
    path = GRIDS / "sutton-barto-4x4.txt"
    return sb.GridWorld.read(path, moves=4, terminal_targets=True, **rewards)


def read_table_policy(table, world):
    policy = table["policy"]
    is_arrows = isinstance(policy, list) and isinstance(policy[0], str)
    return world.policy_from_arrows(policy) if is_arrows else policy


def assert_published(table, world, values):
    grid = world.to_grid(values)
    assert_allclose(grid, table["published"], rtol=0, atol=PRINTED_TOLERANCE, err_msg=table["id"])


@pytest.mark.parametrize("method", METHODS)
def test_fixed_policies(tables, method):
    fixed = [t for t in tables if t["policy"] != "optimal" and "jacobi_sweeps_from_zero" not in t]
    assert len(fixed) == 14
    for table in fixed:
        world, gamma = build_world(table), table["gamma"]
        policy = read_table_policy(table, world)
        for process in (world.process(policy, gamma), world.mdp(gamma).under(policy)):
            assert_published(table, world, sb.evaluate(process, method).values)


@pytest.mark.parametrize("method", OPTIMIZERS)
def test_optimal_values_and_policies(tables, method):
    optimal = [t for t in tables if t["policy"] == "optimal" or t.get("policy_is_optimal")]
    assert len(optimal) == 5
    for table in optimal:
        world = build_world(table)
        result = sb.optimize(world.mdp(table["gamma"]), method)
        assert_published(table, world, result.values)
        followed = sb.evaluate(world.process(result.policy, table["gamma"]))
        assert_published(table, world, followed.values)


def test_sweeps_from_zero(tables):
    sweeps = [table for table in tables if "jacobi_sweeps_from_zero" in table]
    assert len(sweeps) == 4
    for table in sweeps:
        world = build_world(table)
        iterates = sb.iterates(world.process("uniform", table["gamma"]))
        values = next(islice(iterates, table["jacobi_sweeps_from_zero"] - 1, None))
        assert_published(table, world, values)


def test_q_values(tables):
    (table,) = [table for table in tables if "published_q_s1" in table]
    world = build_world(table)
    mdp = world.mdp(table["gamma"])
    values = sb.evaluate(mdp.under(read_table_policy(table, world))).values
    assert_allclose(mdp.q_values(values)[0], table["published_q_s1"], atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_the_example_files_give_their_closed_forms(method):
    world = sb.GridWorld.read(GRIDS / "zhao-5x5.txt")
    process = world.process(world.read_policy(GRIDS / "zhao-5x5.arrows.txt"), 0.9)
    # The policy avoids forbidden cells, and earns 1 a step from its step into the target on.
    steps_before_reward = [
        [10, 9, 8, 7, 6],
        [11, 10, 7, 6, 5],
        [12, 13, 0, 5, 4],
        [13, 0, 0, 0, 3],
        [14, 1, 0, 1, 2],
    ]
    values = world.to_grid(sb.evaluate(process, method).values)
    assert_allclose(values, 10 * 0.9 ** np.array(steps_before_reward), rtol=0, atol=1e-7)


@pytest.mark.parametrize("method", OPTIMIZERS)
def test_without_discount_the_optimum_counts_steps_to_the_nearer_corner(method):
    world = build_corner_world()
    from_first = np.add.outer(range(4), range(4))
    values = world.to_grid(sb.optimize(world.mdp(1), method).values)
    assert_allclose(values, -np.minimum(from_first, 6 - from_first), rtol=0, atol=1e-7)
