"""Continuous-time models in the files of PRISM and Storm, and saved."""

import json

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.formats import is_continuous_file

pytest.importorskip("pyarrow")

# State 0 earns 1 per unit of time, 3 for each of its self-jumps, and 5 for leaving.
PRISM_LINES = "2 3\n0 0 4\n0 1 2\n1 0 6\n"
STATE_REWARDS, TRANSITION_REWARDS = "2 1\n0 1\n", "2 2\n0 0 3\n0 1 5\n"
PROGRAM = """ctmc
module m
  x : [0..1];
  [stay] x=0 -> 4 : true;
  [leave] x=0 -> 2 : (x'=1);
  [] x=1 -> 6 : (x'=0);
endmodule
rewards "r"
  x=0 : 1;
  [stay] true : 3;
  [leave] true : 5;
endrewards
"""
FILES = {
    "prism": {
        "m.tra": "# Transitions (CTMC)\n" + PRISM_LINES,
        "m.srew": STATE_REWARDS,
        "m.trew": TRANSITION_REWARDS,
    },
    "storm": {
        "m.tra": "ctmc" + PRISM_LINES[3:],
        "m.state.rew": STATE_REWARDS[4:],
        "m.trans.rew": TRANSITION_REWARDS[4:],
    },
    "pexp": {
        "m.pexp": f"# Transitions (CTMC)\n{PRISM_LINES}# State rewards\n{STATE_REWARDS}"
        f"# Transition rewards\n{TRANSITION_REWARDS}"
    },
    "program": {"m.sm": PROGRAM},
}


@pytest.mark.parametrize("name", FILES)
def test_rewards_per_unit_of_time_and_per_jump(write_file, name):
    if name == "program":
        pytest.importorskip("stormpy")
    path, *_ = [write_file(content, file) for file, content in FILES[name].items()]
    process = sb.load(path)
    assert is_continuous_file(path)
    np.testing.assert_allclose(process.rates.toarray(), [[0, 2], [6, 0]])
    np.testing.assert_allclose(process.reward_rates, [1 + 4 * 3 + 2 * 5, 0])


def test_a_file_without_a_type_holds_rates_only_with_a_discount_rate(write_file):
    path = write_file(PRISM_LINES, "m.tra")
    assert not is_continuous_file(path)
    with pytest.raises(sb.ModelError, match=r"line 2: .*CTMC.*discount_rate="):
        sb.load(path)
    assert sb.load(path, discount_rate=0).rates[1, 0] == 6


def test_a_published_long_run_reward(reference):
    pytest.importorskip("stormpy")
    directory = reference / "qvbs-models"
    instances = json.loads((directory / "instances.json").read_text())["instances"]
    case = next(case for case in instances if case["file"] == "fms.jani")
    path = directory / case["file"]
    process = sb.load(path, constants=case["constants"], reward_structure=case["property"])
    equations = process.rates.toarray().T - np.diag(process.rates.sum(axis=1))
    equations[0] = 1
    distribution = np.linalg.solve(equations, np.eye(process.n_states)[0])
    assert distribution @ process.rewards == pytest.approx(case["published"], rel=1e-9)


def build_queue():
    """Costs, ragged actions and an absorbing state."""
    return sb.MDP.from_rates(
        [[0, 1e-3, 0], [1e7, 0, 0.1], [1 / 3, 0, 0], [0, 0, 0]],
        states=[0, 1, 1, 2],
        actions=[1, 0, 1, 0],
        costs=[0, 2, 1, 7],
        state_names=["idle", "busy", "down"],
        action_names=["fast", "slow"],
    )


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
@pytest.mark.parametrize("has_rewards", [True, False])
@pytest.mark.parametrize("has_actions", [True, False])
def test_saved_models_keep_their_rates(tmp_path, suffix, has_rewards, has_actions):
    model = build_queue() if has_actions else build_queue().under("uniform")
    model = model if has_rewards else model.with_rewards(None)
    sb.save(path := tmp_path / f"m{suffix}", model)
    loaded = sb.load(path)
    assert is_continuous_file(path)
    assert (type(loaded), loaded.has_rewards) == (type(model), has_rewards)
    assert np.array_equal(loaded.rates.toarray(), model.rates.toarray())
    assert np.array_equal(getattr(loaded, "available", 1), getattr(model, "available", 1))
    assert not has_rewards or np.array_equal(loaded.costs, model.costs)


def test_only_npz_holds_a_discount_rate(tmp_path):
    model = build_queue().with_discount_rate(0.25)
    sb.save(tmp_path / "m.npz", model)
    assert sb.load(tmp_path / "m.npz").discount_rate == 0.25
    assert sb.load(tmp_path / "m.npz", discount_rate=0).discount_rate == 0
    for name, message in [("m.csv", "no discount rate"), ("m.mtx", "no continuous-time")]:
        with pytest.raises(sb.ModelError, match=message):
            sb.save(tmp_path / name, model)
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]
