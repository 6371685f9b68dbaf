"""CSV tables of transitions and policies, as people save them."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.formats import load_policy

pytest.importorskip("pyarrow")

MODELS = Path(__file__).parents[2] / "data" / "models"
MACHINE = """\
state,action,next_state,probability,reward
new,run,new,0.75,10
new,run,worn,0.25,10
worn,run,worn,0.6,6
worn,run,broken,0.4,-2.5
worn,repair,new,0.9,-4
worn,repair,worn,0.1,-4
broken,repair,new,0.5,-20
broken,repair,broken,0.5,-20
broken,sell,sold,1,15
"""
HEADER = "state,next_state,probability,reward\n"


def map_lines(change):
    return "".join(change(line) + "\n" for line in MACHINE.splitlines())


SAME_TABLES = {
    "clean": MACHINE,
    "declared terminal state": (MODELS / "machine.csv").read_text(),
    "byte order mark": "\ufeff" + MACHINE,
    "CRLF": MACHINE.replace("\n", "\r\n"),
    "CR": MACHINE.replace("\n", "\r"),
    "no last newline": MACHINE.strip(),
    "decimal commas": MACHINE.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', MACHINE),
    "semicolons and points": "sep=;\n" + MACHINE.replace(",", ";"),
    "tabs": MACHINE.replace(",", "\t"),
    "spaces": MACHINE.replace(",", " , "),
    "quotes": map_lines(lambda line: '"' + line.replace(",", '","') + '"'),
    "headings": MACHINE.replace("state,action,next_state", "STATE,Action,Next State"),
    "column order": map_lines(lambda line: ",".join(line.split(",")[::-1])),
    "blank rows": MACHINE.replace("\n", "\n\n,,,,\n  \n,,\n"),
    "title": 'Machine, "2nd" draft\n\nBy state,,,,\n' + MACHINE,
    "fractions": MACHINE.replace("0.75", "3/4").replace("0.25", "25%").replace("-2.5", "\u22125/2"),
    "notes": map_lines(lambda line: line + ",Comment,"),
    "index": map_lines(lambda line: ("," if line.startswith("state") else "7,") + line),
}


@pytest.mark.parametrize("name", [*SAME_TABLES, "gzip"])
def test_every_spelling_gives_the_same_model(write_file, name):
    is_gzip = name == "gzip"
    path = (
        write_file(gzip.compress(MACHINE.encode()), "M.CSV.gz")
        if is_gzip
        else write_file(SAME_TABLES[name])
    )
    mdp = sb.load(path, gamma=0.9, terminal_states="sold")
    assert list(mdp.state_names) == ["new", "worn", "broken", "sold"]
    assert list(mdp.action_names) == ["run", "repair", "sell"]
    none = -np.inf
    np.testing.assert_allclose(
        mdp.rewards, [[10, none, none], [2.6, -4, none], [none, -20, 15], [0, none, none]]
    )
    assert mdp.transitions[[0, 3]].toarray().tolist() == [[0.75, 0.25, 0, 0], [0, 0.6, 0.4, 0]]
    assert mdp.terminal.tolist() == [False, False, False, True]
    assert mdp.reward_second_moment[1, 0] == pytest.approx(0.6 * 36 + 0.4 * 6.25)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        (HEADER, "line 1: there are no rows"),
        ("state,probability,reward\n0,0,1", "line 1: .*missing: next_state"),
        ("state,next_state,p,price\n0,0,1,1", "line 1: the column 'price' is unknown"),
        ("state,next_state,p,prob\n0,0,1,1", "line 1: two columns"),
        ("state,next_state,p,\n0,0,1,5", "line 2: .*heading"),
        ("1,1,1,5\n" + HEADER + "0,1,1,0", "line 1: .*above the header"),
        (HEADER + "\n \n0,0,0,5,1\n", "line 4: .*5 cells, not 4"),
        (HEADER + "0,1,1,0\n1,1", "line 3: .*2 cells"),
        (HEADER + "\n \n,,,\n0,0,03-Jan,1", "line 5: the probability is '03-Jan'"),
        (HEADER + "0,0,1/0,1", "line 2: the probability is '1/0'"),
        (HEADER + "0,0,-1,1", "line 2: .*from 0 to 1"),
        (HEADER + "0,0,1,", "line 2: the reward is empty"),
        (HEADER + "0,0,1,nan", "line 2: the reward is 'nan'"),
        (HEADER + "0,0,1,-inf", "line 2: the reward is '-inf'"),
        (HEADER + '0,0,1,"1,234"', "line 2: .*ambiguous"),
        (HEADER.replace(",", ";") + "0;0;1;1.234", "line 2: .*ambiguous"),
        (HEADER.replace(",", ";") + "0;0;0,5;1\n0;1;0,5;1.234", "line 3: .*ambiguous"),
        (HEADER + '0,0,0.5,1\n0,0,0.5,"1,234.5"', "line 3: .*'1,234.5'.*ambiguous"),
        (HEADER + "0,1,1,0\n,0,1,0", "line 3: the state is empty"),
        (HEADER + "0,,1,0", "line 2: the next state is empty"),
        (HEADER + "a,b,1,0\nb,a,0.5,0", "line 3: .*state 'b' sum to 0.5"),
        ('state,to,p,note\n0,1,1,"open\n1,0,1,x\n', "line 2: .*quotation marks"),
        ("state,to,p,done\n0,0,1,maybe", "line 2: .*true or false"),
        (HEADER + "0,2000000000,1,0", "2,000,000,001 states are too many"),
        (MACHINE + "new,999,new,1,-inf\nnew,999,new,1,0", "line 11: .*other lines use it"),
        (MACHINE + "sold,run,sold,1,-inf", "line 11: .*has no other"),
        (MACHINE.encode("utf-16"), "line 1: .*not UTF-8"),
        (MACHINE.replace("worn", "usé").encode("cp1252"), "line 3: byte 0xe9 is not UTF-8"),
    ],
)
def test_an_invalid_table_is_refused_with_its_line(write_file, content, message):
    with pytest.raises(sb.ModelError, match=rf"m\.csv[:,] .*{message}"):
        sb.load(write_file(content), gamma=0.9)


def test_numbers_stay_numbers(write_file):
    path = write_file(HEADER + "3,1.0,1,5\n1,3,0.5,4")
    process = sb.load(path, missing_ends_episode=True, terminal_states=[0, 2])
    assert process.state_names is None
    assert process.rewards.tolist() == [0, 2, 0, 5]
    assert process.exit_probability.tolist() == [1, 0.5, 1, 0]
    process = sb.load(write_file(HEADER + "007,008,1,5"), terminal_states="008")
    assert list(process.state_names) == ["007", "008"]


def test_options_that_do_not_fit_are_refused(write_file):
    with pytest.raises(sb.ModelError, match="give gamma"):
        sb.optimize(sb.load(MODELS / "machine.csv"))
    with pytest.raises(sb.ModelError, match="holds its own rewards"):
        sb.load(MODELS / "machine.csv", gamma=1, rewards="r.npy")
    with pytest.raises(sb.ModelError, match="truncated"):
        sb.load(write_file(gzip.compress(MACHINE.encode())[:-20], "m.csv.gz"), gamma=1)


def test_lines_are_counted_across_blocks(write_file):
    rows = "".join(f"state {state},state {state + 1},1,{state}\n" for state in range(150_000))
    process = sb.load(write_file(HEADER + rows), terminal_states="state 150000")
    assert (process.rewards[:-1] == np.arange(150_000)).all()
    assert (process.transitions.indices == np.arange(1, 150_001)).all()
    for last, message in [("x,x,1,one", "'one'"), ("x,x,1", "3 cells")]:
        with pytest.raises(sb.ModelError, match=f"line 150003: .*{message}"):
            sb.load(write_file(HEADER + " \n" + rows + last), gamma=1)


@pytest.fixture(scope="module")
def machine():
    return sb.load(MODELS / "machine.csv", gamma=0.9)


def test_policies_by_name_number_and_probability(write_file, machine):
    assert load_policy(MODELS / "machine_policy.csv", machine).tolist() == [0, 1, 2, 0]
    assert load_policy(write_file("Action;State\n2;2\n1;1"), machine).tolist() == [0, 1, 2, 0]
    mixed = write_file("state,action,probability\nworn,run,1/4\nworn,repair,3/4\nbroken,sell,1")
    expected = [[1, 0, 0], [0.25, 0.75, 0], [0, 0, 1], [1, 0, 0]]
    assert load_policy(mixed, machine).tolist() == expected


def test_a_number_that_is_a_name_counts_as_the_name(write_file):
    mdp = sb.MDP([[1], [1]], [[0, 0]], 0.5, action_names=[1, 0])
    assert load_policy(write_file("state,action\n0,1"), mdp).tolist() == [0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("\nworn,run", "no action for state 'broken'"),
        ("\nworn,", "no action for states 'worn', 'broken'"),
        ("\nworn,run\nbroken,burn", "line 3: the action is 'burn'"),
        ("\nworn,sell", "line 2: .*does not have that action"),
        ("\nworn,run\nworn,repair", "line 3: this state is on line 2 too"),
        ("\n9,0", "line 2: .*from 0 to 3"),
        (",p\nworn,run,1\nbroken,sell,0.5", "line 3: .*sum to 0.5"),
    ],
)
def test_a_wrong_policy_is_refused(write_file, machine, rows, message):
    with pytest.raises(sb.ModelError, match=message):
        load_policy(write_file("state,action" + rows), machine)
