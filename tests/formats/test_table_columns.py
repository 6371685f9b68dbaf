"""Tables with costs, counts, rates or samples, from files and DataFrames."""

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.formats import is_continuous_file, load_policy, write_results

pytest.importorskip("pyarrow")

RATES = "state,next_state,rate,{}\nup,down,2,{}\ndown,up,6,{}\n"


def test_costs_are_minimized(write_file):
    lines = "a,slow,b,1,5\na,fast,b,1,2\na,closed,,0,inf\nb,slow,b,1,0"
    mdp = sb.load(write_file("state,action,next_state,p,Cost\n" + lines), gamma=0.5)
    assert mdp.costs[0].tolist() == [5, 2, np.inf]
    assert sb.optimize(mdp).values[0] == pytest.approx(2)


def test_counts_are_normalized_and_unseen_pairs_are_unavailable(write_file):
    lines = "a;x;a;3\na;x;b;1\na;y;a;0\na;y;b;0\nb;y;a;2,0\nb;y;b;0"
    mdp = sb.load(write_file("from;action;to;Count\n" + lines))
    assert mdp.available.tolist() == [[True, False], [False, True]]
    assert mdp.pairs.transitions.toarray().tolist() == [[0.75, 0.25], [1, 0]]


@pytest.mark.parametrize("start", [0, 1])
def test_id_headings_count_from_0_or_1(write_file, start):
    header = "idstatefrom,idaction,idstateto,probability,reward\n"
    lines = "{0},{0},{1},1,1\n{0},{1},{0},1,0\n{1},{0},{1},1,2".format(start, start + 1)
    values = sb.optimize(sb.load(write_file(header + lines), gamma=0.5)).values
    assert values[start:] == pytest.approx([3, 4])


@pytest.mark.parametrize("header", ["s,a,r,sp,t", "State,Action,Reward,Next State,Episode"])
def test_samples_give_frequencies_and_mean_rewards(write_file, caplog, header):
    lines = "\n1,1,10,1,0\n1,1,0,2,1\n1,1,2,1,2\n1,1,4,1,3\n1,2,7,3,4\n2,1,0,2,5"
    mdp = sb.load(write_file(header + lines), gamma=0.5)
    assert mdp.rewards[1].tolist() == [-np.inf, 4, 7]
    assert mdp.transitions[[4]].toarray().tolist() == [[0, 0.75, 0.25, 0]]
    assert mdp.terminal.tolist() == [True, False, False, True]
    assert "from state 3;" in caplog.text


def test_a_destination_as_the_action_costs_only_the_pairs(write_file, tmp_path):
    count = 50_000  # The table of all states and actions would have over 2^31 cells.
    lines = "".join(f"{state},{state + 1},{state + 1},1,1\n" for state in range(count))
    mdp = sb.load(write_file("s,a,sp,p,cost\n" + lines), terminal_states=count, gamma=1)
    policy = load_policy(write_file("state,action,p\n7,8,1", "policy.csv"), mdp)
    assert sb.evaluate(mdp.under(policy)).values[0] == pytest.approx(count)
    for name in ("saved.csv", "saved.npz"):
        sb.save(tmp_path / name, mdp)
        assert (tmp_path / name).stat().st_size < 100 * count
        loaded = sb.load(tmp_path / name)
        assert np.array_equal(loaded.pairs.actions, mdp.pairs.actions)
        assert np.array_equal(loaded.pairs.rewards, mdp.pairs.rewards)


@pytest.mark.parametrize(
    ("content", "reward_rates"),
    [
        (RATES.format("reward_rate", 1, 0), [1, 0]),
        (RATES.format("Transition reward", 1, 3), [2, 18]),
        (RATES.format("reward_rate", 1, "") + "up,up,-2,", [1, 0]),
        (RATES.format("reward", 1, 0) + "up,up,5,2", [12, 0]),
        (",up,down,reward\nup,-2,2,1\ndown,6,-6,0", [1, 0]),
    ],
)
def test_rates(write_file, content, reward_rates):
    path = write_file(content)
    process = sb.load(path, discount_rate=0.5)
    assert is_continuous_file(path)
    expected = np.linalg.solve([[2.5, -2], [-6, 6.5]], reward_rates)
    np.testing.assert_allclose(sb.evaluate(process).values, expected)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (RATES.format("cost", 1, 0), {}, "per unit of time or per jump.*cost_rate"),
        (RATES.format("cost_rate", 1, 0) + "up,up,1,2", {}, "line 2: .*differs"),
        (RATES.format("ends", 1, 0), {}, "'ends' does not go with"),
        (RATES.format("note", 1, 0) + "up,down,-1,", {}, "line 4: .*negative"),
        (RATES.format("note", 1, 0), {"gamma": 0.9}, "use discount_rate="),
        (RATES.format("note", 1, 0), {"normalize_rows": True}, "these are rates"),
        ("s,sp,p\n0,0,1", {"discount_rate": 1}, "use gamma="),
        ("s,sp,p,count\n0,0,1,1", {}, "'probability' or by 'count'"),
        ("s,sp,p,reward,cost\n0,0,1,1,1", {}, "rewards and costs"),
        ("s,sp,p,step\n0,0,1,1", {}, "'step' does not go with"),
        ("s,a,sp,p,cost\n0,0,0,1,-inf", {}, "line 2: the cost is '-inf'"),
        ("s,sp,count\n0,0,-1", {}, "line 2: the count is '-1'"),
        ("s,sp,count\n0,1,1\n1,0,0", {}, "from state 1"),
        ("s,sp,count\n0,0,1", {"missing_ends_episode": True}, "complete rows"),
        ("s,sp\nup,down\nUp,down\ndown,up", {}, "resembles"),
        ("s,sp,p\n0,0,1", {"constants": "N=1"}, "constants= is for"),
        ("s,sp,p\n0,0,1", {"sheet": "one"}, "sheet= is for"),
    ],
)
def test_a_wrong_or_ambiguous_table_is_refused(write_file, content, options, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.load(write_file(content), **options)


def test_dataframes():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "State": [(0, 0), (0, 0), (0, 1)],
            "action": pd.Categorical(["go", "go", "stop"]),
            "next_state": [(0, 0), (0, 1), None],
            "probability": [1 / 3, 2 / 3, 1],
            "reward": [1, 1, 5],
            "done": [False, False, True],
        }
    )
    mdp = sb.MDP.from_dataframe(frame, 1)
    assert mdp.pairs.transitions.data.tolist() == [1 / 3, 2 / 3]
    assert mdp.state_names.tolist() == ["(0, 0)", "(0, 1)"]
    assert sb.optimize(mdp).values == pytest.approx([6.5, 5])
    counts = pd.DataFrame({"s": [0, 0, 0, 1], "sp": [0, 1, 1, 1]}).value_counts()
    assert sb.RewardProcess.from_dataframe(counts).transitions[0, 1] == pytest.approx(2 / 3)
    ending = pd.DataFrame({"s": [0, 1], "sp": [1, None], "r": [1, 2], "done": [0, 1]})
    for table, state_count in [(ending, 2), (ending.assign(sp=[1, 2]), 3)]:
        values = sb.evaluate(sb.RewardProcess.from_dataframe(table, 1)).values
        assert values == pytest.approx([3, 2, 0][:state_count])
    for cls, wrong, message in [
        (sb.RewardProcess, frame, "use MDP.from_dataframe"),
        (sb.MDP, frame.assign(probability=[2.5, 0, 1]), "row 0 .*the probability is '2.5'"),
        (sb.MDP, frame.drop(columns="action"), "no column action"),
        (sb.MDP, frame.assign(reward=[1, None, 1]), "row 1 of the DataFrame: the reward is empty"),
    ]:
        with pytest.raises(sb.ModelError, match=message):
            cls.from_dataframe(wrong)


def test_a_result_with_state_variables_is_read_as_a_policy(tmp_path):
    variables = {"s": np.array([1, 0]), "p": np.array([7, 8]), "action": np.array([0, 0])}
    path = tmp_path / "best.csv"
    write_results(path, {"values": [0.5, 2], "policy": [1, 0]}, state_variables=variables)
    assert path.read_text().splitlines()[:2] == ["state,s,p,action,values,policy", "0,1,7,0,0.5,1"]
    assert load_policy(path, sb.MDP([[1, 0]] * 4, 0, 0.5)).tolist() == [1, 0]
