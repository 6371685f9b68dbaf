"""GridWorld against a model written cell by cell, which shares no code with it."""

import heapq
import itertools
import math
import pickle
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb
from sparse_bellman.worlds import rows

STEPS = {
    "up": (-1, 0),
    "up-right": (-1, 1),
    "right": (0, 1),
    "down-right": (1, 1),
    "down": (1, 0),
    "down-left": (1, -1),
    "left": (0, -1),
    "up-left": (-1, -1),
}
STRAIGHT = ["up", "right", "down", "left"]
ACTIONS = {
    4: STRAIGHT,
    5: [*STRAIGHT, "stay"],
    8: [*STRAIGHT, "up-right", "down-right", "down-left", "up-left"],
}


@dataclass
class ReferenceWorld:
    layout: list
    moves: int
    slip: float
    terminal_targets: bool
    step_reward: float
    boundary_reward: float
    forbidden_reward: float
    target_reward: float
    jumps: list = field(default_factory=list)

    def build_world(self):
        rules = dict(vars(self))
        return sb.GridWorld.from_text(rules.pop("layout"), **rules)

    @property
    def free(self):
        """The symbol of each free cell, in reading order."""
        return {
            (row, column): symbol
            for row, line in enumerate(self.layout)
            for column, symbol in enumerate(line)
            if symbol != "#"
        }

    def apply_move(self, cell, name):
        """The next cell, the reward and the distance covered."""
        free = self.free
        cell_rewards = {".": 0, "F": self.forbidden_reward, "T": self.target_reward}
        for source, destination, reward in self.jumps:
            if source == cell:
                return destination, self.step_reward + reward + cell_rewards[free[destination]], 1
        (row, column), (down, right) = cell, STEPS.get(name, (0, 0))
        destination = row + down, column + right
        if not {destination, (row + down, column), (row, column + right)} <= free.keys():
            return cell, self.step_reward + self.boundary_reward, 1
        length = math.hypot(down, right) or 1
        return destination, self.step_reward * length + cell_rewards[free[destination]], length

    def list_moves(self, action):
        if action == "stay":
            return [(action, 1)]
        compass = list(STEPS) if self.moves == 8 else STRAIGHT
        left, right = (compass[(compass.index(action) + turn) % len(compass)] for turn in (-1, 1))
        return [(action, 1 - self.slip), (left, self.slip / 2), (right, self.slip / 2)]

    def build_tables(self):
        """Entry [k, s, a, s'] is the probability of s' times the reward to the power k."""
        cells = list(self.free)
        tables = np.zeros((3, len(cells), self.moves, len(cells)))
        for state, (cell, symbol) in enumerate(self.free.items()):
            if symbol == "T" and self.terminal_targets:
                continue
            for index, action in enumerate(ACTIONS[self.moves]):
                for name, probability in self.list_moves(action):
                    destination, reward, _ = self.apply_move(cell, name)
                    tables[:, state, index, cells.index(destination)] += (
                        probability * reward ** np.arange(3)
                    )
        return tables

    def compute_distance(self, start):
        queue, seen = [(0.0, start)], set()
        while queue:
            distance, cell = heapq.heappop(queue)
            if self.free[cell] == "T":
                return distance
            if cell not in seen:
                seen.add(cell)
                for name in ACTIONS[self.moves]:
                    destination, _, length = self.apply_move(cell, name)
                    heapq.heappush(queue, (distance + length, destination))
        return math.inf


def generate_case(moves, slip, terminal_targets, shape):
    rng = np.random.default_rng([moves, int(10 * slip), terminal_targets, *shape])
    symbols = rng.choice(list(".#FT"), shape, p=[0.55, 0.25, 0.15, 0.05])
    symbols.flat[rng.integers(symbols.size)] = "T"
    layout = ["".join(row) for row in symbols]
    case = ReferenceWorld(layout, moves, slip, terminal_targets, *rng.normal(size=4))
    cells = list(case.free)
    sources = [cell for cell in cells if not (terminal_targets and case.free[cell] == "T")]
    for source in rng.permutation(len(sources))[: rng.integers(4)]:
        case.jumps.append((sources[source], cells[rng.integers(len(cells))], rng.normal()))
    return case


SHAPES = [(1, 1), (1, 6), (5, 1), (6, 7)]
SETTINGS = list(itertools.product([4, 5, 8], [0, 0.3, 1], [False, True], SHAPES))


@pytest.fixture(params=SETTINGS, ids=str)
def case(request):
    return generate_case(*request.param)


def assert_model_is(model, tables):
    """`tables` has shape (3, rows, S)."""
    matrix = model.transitions
    assert_allclose(matrix.toarray(), tables[0], atol=1e-15)
    assert_allclose(model.rewards.ravel(), tables[1].sum(axis=1), atol=1e-14)
    assert_array_equal(model.exit_probability, ~tables[0].any(axis=1))
    # No stored zeros, repeats or disorder: the builder tells SciPy so without a check.
    assert_array_equal(matrix.indices, np.nonzero(tables[0])[1])

    listed = model.outcomes()
    found = np.zeros((3, matrix.shape[0], matrix.shape[1] + 1))
    for power in range(3):
        weights = listed.probabilities * listed.rewards**power
        np.add.at(found[power], (listed.rows, listed.next_states), weights)
    assert_allclose(found[..., :-1], tables, atol=1e-13)
    assert_array_equal(found[0, :, -1], model.exit_probability)


def test_the_mdp_is_the_reference_model(case):
    mdp = case.build_world().mdp(0.9)
    assert_model_is(mdp, case.build_tables().reshape(3, -1, mdp.n_states))
    assert list(mdp.action_names) == ACTIONS[case.moves]
    assert list(mdp.labels["target"]) == [symbol == "T" for symbol in case.free.values()]
    assert mdp.gamma == 0.9


def test_the_chain_of_each_kind_of_policy_is_the_reference_model(case):
    world, tables, rng = case.build_world(), case.build_tables(), np.random.default_rng(0)
    actions = rng.integers(case.moves, size=world.n_states)
    certain = np.eye(case.moves)
    mixed = rng.dirichlet(np.ones(case.moves), world.n_states)
    policies = [
        ("uniform", np.full(mixed.shape, 1 / case.moves)),
        ("shortest-path", certain[world.shortest_path_policy()]),
        (actions, certain[actions]),
        (certain[actions].tolist(), certain[actions]),
        (mixed, mixed),
    ]
    for (policy, table), epsilon in itertools.product(policies, [0, 0.2]):
        probabilities = (1 - epsilon) * table + epsilon / case.moves
        expected = np.einsum("sa,ksan->ksn", probabilities, tables)
        assert_model_is(world.process(policy, 0.9, epsilon), expected)


@pytest.mark.parametrize("n_threads", [1, 2, 3])
@pytest.mark.parametrize("moves", [4, 5, 8])
def test_chunks_and_threads_change_nothing(moves, n_threads, monkeypatch):
    monkeypatch.setattr(rows, "MOVES_PER_CHUNK", 30)
    monkeypatch.setattr(rows.threads, "get_threads", lambda: n_threads)
    case = generate_case(moves, 0.3, True, (7, 9))
    world, tables = case.build_world(), case.build_tables()
    assert_model_is(world.mdp(0.9), tables.reshape(3, -1, world.n_states))
    assert_model_is(world.process("uniform", 0.9), tables.mean(axis=2))
    states = np.arange(world.n_states)
    for policy in (states % moves, np.eye(moves)[states % moves]):
        assert_model_is(world.process(policy, 0.9), tables[:, states, states % moves])


def test_each_shortest_path_action_starts_a_shortest_path(case):
    distances = {cell: case.compute_distance(cell) for cell in case.free}
    for cell, action in zip(case.free, case.build_world().shortest_path_policy(), strict=True):
        name = ACTIONS[case.moves][action]
        destination, reward, length = case.apply_move(cell, name)
        if 0 < distances[cell] < math.inf:
            assert length + distances[destination] == pytest.approx(distances[cell])
        elif case.moves == 5:
            assert name == "stay"
        else:
            assert reward == max(case.apply_move(cell, other)[1] for other in ACTIONS[case.moves])


@pytest.mark.parametrize("moves", [4, 5, 8])
def test_a_shortest_path_takes_a_jump_that_saves_one_step(moves):
    world = sb.GridWorld.from_text("....T", moves=moves, jumps=[((0, 0), (0, 4))])
    assert [world.arrows[action] for action in world.shortest_path_policy()[1:4]] == list("<>>")


def test_values_map_back_onto_the_grid():
    world = sb.GridWorld.from_text([".#T", "F.#"])
    assert [world.state_at(*cell) for cell in [(0, 0), (0, 2), (1, 0), (1, 1)]] == [0, 1, 2, 3]
    assert_array_equal(world.to_grid([5, 6, 7, 8]), [[5, np.nan, 6], [7, 8, np.nan]])
    assert world.to_grid(list("abcd"), "#").tolist() == [["a", "#", "b"], ["c", "d", "#"]]
    assert world.to_grid(np.arange(8).reshape(4, 2), -1)[1].tolist() == [[4, 5], [6, 7], [-1, -1]]
    assert repr(world) == "<GridWorld: 2 x 3, 4 states, 5 actions>"


def test_named_targets_replace_those_of_the_grid_and_leave_the_callers_array_alone():
    cells = np.array([[3, 0, 2]], np.uint8)
    assert sb.GridWorld(cells, targets=[(0, 1)]).cells.tolist() == [[0, 3, 2]]
    assert sb.GridWorld(cells, targets=[]).cells.tolist() == [[0, 0, 2]]
    assert cells.tolist() == [[3, 0, 2]]


def test_a_mask_of_walls_is_a_grid():
    assert sb.GridWorld([[False, True]]).cells.tolist() == [[0, 1]]


def test_editing_a_policy_afterwards_does_not_change_its_chain():
    case = generate_case(5, 0.3, False, (6, 7))
    world = case.build_world()
    for policy in (np.zeros(world.n_states, np.uint8), np.eye(5)[[0] * world.n_states]):
        process = world.process(policy, 0.9)
        policy[:] = 1
        assert_model_is(process, case.build_tables()[:, :, 0])


def test_a_chain_can_be_sent_to_another_process():
    case = generate_case(8, 0.3, True, (6, 7))
    received = pickle.loads(pickle.dumps(case.build_world().process("uniform", 0.9)))
    assert_model_is(received, case.build_tables().mean(axis=2))


def test_the_lookahead_is_that_of_the_reference_model(case):
    world, tables = case.build_world(), case.build_tables()
    values, start = np.arange(world.n_states) ** 2.0, world.n_states // 2
    rewards, next_values = world.compute_lookahead(values, start, world.n_states)
    assert_allclose(rewards.T, tables[1, start:].sum(axis=2), atol=1e-14)
    assert_allclose(next_values.T, tables[0, start:] @ values)
