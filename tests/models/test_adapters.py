"""Models from Gymnasium, QuantEcon and pymdptoolbox."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

import sparse_bellman as sb

CUBE = np.random.default_rng(0).dirichlet(np.ones(3), (3, 3))  # As many actions as states.
TABLE = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "no transition table"),
        ({"P": [[[(1, 0)]]]}, "must list"),
        ({"P": [], "fickle_passenger": True}, "fickle"),
    ],
)
def test_environments_without_a_true_table_are_refused(attributes, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.MDP.from_gymnasium(SimpleNamespace(**attributes), 0.9)


def test_both_forms_of_quantecon():
    markov = pytest.importorskip("quantecon.markov")
    rewards = np.where(TABLE == 4, -np.inf, TABLE)
    states, actions = np.nonzero(TABLE != 4)
    rows = sp.csr_matrix(CUBE[states, actions])
    product = markov.DiscreteDP(rewards, CUBE, 0.9)
    pairs = markov.DiscreteDP(rewards[states, actions], rows, 0.9, states, actions)
    for problem in (product, pairs):
        mdp = sb.MDP.from_quantecon(problem)
        np.testing.assert_allclose(mdp.q_values([1, 5, 2]), rewards + 0.9 * CUBE @ [1, 5, 2])
    with pytest.raises(sb.ModelError, match="DiscreteDP"):
        sb.MDP.from_quantecon(CUBE)


@pytest.mark.parametrize(
    "pack", [np.array, np.ndarray.tolist, lambda cube: [*map(sp.csr_matrix, cube)]]
)
def test_every_reward_shape_of_mdptoolbox(pack):
    extra_rewards = np.arange(27.0).reshape(3, 3, 3)
    next_values = 0.9 * (CUBE @ [1, 5, 2]).T
    for rewards, means in [
        (TABLE[0], TABLE[0][:, None]),
        (TABLE, TABLE),
        (tuple(TABLE.T), TABLE),
        (pack(extra_rewards), (CUBE * extra_rewards).sum(axis=2).T),
    ]:
        mdp = sb.MDP.from_mdptoolbox(pack(CUBE), rewards, 0.9)
        np.testing.assert_allclose(mdp.q_values([1, 5, 2]), means + next_values)


def test_nested_reward_lists_of_mdptoolbox_are_never_transposed():
    for rewards in TABLE[:, :2].tolist(), TABLE[:, :2].T.tolist():
        assert (
            sb.MDP.from_mdptoolbox(CUBE[:2], rewards, 0.9).rewards.tolist() == TABLE[:, :2].tolist()
        )
    with pytest.raises(sb.ModelError, match="as many states as actions"):
        sb.MDP.from_mdptoolbox(CUBE, TABLE.tolist(), 0.9)
