"""States without lines are refused unless they are declared terminal."""

import numpy as np
import pytest

import sparse_bellman as sb

pytest.importorskip("pyarrow")

HEADER = "state,next_state,probability,reward\n"
MDP_HEADER = "state,action,next_state,probability,reward\n"


@pytest.mark.parametrize(
    ("name", "content", "state"),
    [
        ("m.csv", HEADER + "sun,rain,1,0\nrain,snu,1,0", "snu"),
        ("m.csv", HEADER + "sun,rain,1,0\nrain,Sun,1,0", "Sun"),
        ("m.csv", HEADER + "1,2,1,0\n2,01,1,0", "01"),
        ("m.csv", HEADER + "1,2,1,0\n2,1,1,0", 0),
        ("m.tsv.xz", HEADER.replace(",", "\t") + "0\t1\t1\t5", "1"),
        ("m.csv", MDP_HEADER + "a,go,b,1,1\na,stay,a,1,0", "b"),
        ("m.csv", "state,to,p,ends\na,b,0.5,true\na,b,0.5,false", "b"),
        ("m.tra", "dtmc\n0 1 1", 1),
        ("m.tra", "dtmc\n1 2 1\n2 1 1", "0"),
        ("m.tra", "mdp\n0 0 1 1\n0 1 0 1", 1),
    ],
)
def test_state_without_lines_must_be_declared(write_file, name, content, state):
    path = write_file(content, name)
    for nothing in (None, ()):
        with pytest.raises(sb.ModelError, match=f"from state '?{state}'?;.*terminal_states="):
            sb.load(path, terminal_states=nothing)
    model = sb.load(path, terminal_states=[state])
    assert model.terminal.tolist() == model.state_mask([state]).tolist()


def test_declaration_covers_only_its_states(write_file):
    path = write_file(HEADER + "a,b,0.5,1\na,c,0.5,1\nd,d,1,0\ne,e,1,1")
    assert sb.load(path, terminal_states=["b", "c", "d"]).terminal.sum() == 2
    for states, message in [("b", "state 'c'"), ("x", "'x'"), ("a", "lists"), ("e", "lists")]:
        with pytest.raises(sb.ModelError, match=message):
            sb.load(path, terminal_states=states)


def test_label_declares_terminal_states(write_file):
    write_file("#DECLARATION\ndone\n#END\n1 done", "m.lab")
    assert sb.load(write_file("dtmc\n0 1 1", "m.tra"), terminal_states="done").terminal[1]


@pytest.mark.parametrize("last_lines", ["", "goal,goal,1,0,true", "goal,,1,0,true"])
def test_state_entered_by_an_ending_line_is_reached(write_file, last_lines):
    lines = "a,goal,0.25,8,true\na,hole,0.25,0,true\na,a,0.5,0,false\n"
    process = sb.load(write_file("state,to,p,reward,ends\n" + lines + last_lines), gamma=1)
    assert sb.reach_probability(process, "goal").values[0] == pytest.approx(0.5)
    np.testing.assert_allclose(sb.evaluate(process).values, [4, 0, 0])


def test_ending_line_collects_no_later_reward(write_file):
    process = sb.load(write_file("state,to,p,reward,ends\na,b,1,1,true\nb,,1,5,true"), gamma=1)
    np.testing.assert_allclose(sb.evaluate(process).values, [1, 5])


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ("worn,run,worn,1,1\nWorn,repair,worn,1,5", {}),
        ("worn,run,worn,3,1\nWorn,run,worn,1,5", {"normalize_rows": True}),
        ("a,go,a,0.5,1\na,GO,a,0.5,5", {"missing_ends_episode": True}),
    ],
)
def test_two_spellings_of_one_name_are_refused(write_file, lines, options):
    with pytest.raises(sb.ModelError, match=r"line \d: .*resembles"):
        sb.load(write_file(MDP_HEADER + lines), **options)


@pytest.mark.parametrize("normalize_rows", [False, True])
def test_similar_names_with_complete_rows_are_distinct(write_file, normalize_rows):
    path = write_file(HEADER + "AA,Aa,1,0\nAa,aa,1,0\naa,AA,1,0")
    assert sb.load(path, normalize_rows=normalize_rows).n_states == 3
