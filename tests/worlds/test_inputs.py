"""Layouts, maps, arrows and rules: read as meant, or refused with the cause."""

import json
from pathlib import Path

import numpy as np
import pytest

import sparse_bellman as sb

GRIDS = Path(__file__).parents[2] / "data" / "grids"
HEADER = "type octile\nheight 2\nwidth 4\nmap\n"

RESAVED = {
    "clean": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "padded": lambda text: ("  " + text.replace("\n", " \t\n  ")).encode(),
}


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_files_as_people_save_them(tmp_path, resave):
    texts = {
        "a.txt": ".#F.\nT..#\n",
        "a.map": HEADER + ".GS@\nOTW.\n",
        "arrows.txt": ">#v<\no^<#\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(resave(text))
    world = sb.GridWorld.read(tmp_path / "a.txt")
    assert world.cells.tolist() == [[0, 1, 2, 0], [3, 0, 0, 1]]
    assert world.read_policy(tmp_path / "arrows.txt").tolist() == [1, 2, 3, 4, 0, 3]
    assert sb.GridWorld.read(tmp_path / "a.map").cells.tolist() == [[0, 0, 0, 1], [1, 1, 1, 0]]


@pytest.mark.parametrize("layout", [". # f\nt . .", ".\t#\tF\nT\t.\t.", [".#F\n", "T..\n"]])
def test_other_spellings_of_a_layout(layout):
    assert sb.GridWorld.from_text(layout).cells.tolist() == [[0, 1, 2], [3, 0, 0]]


def test_a_map_is_known_by_its_header_so_its_trees_are_not_targets():
    assert sb.GridWorld.from_text(HEADER.upper() + ".T..\n....").cells[0].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("...\n\n..", "line 3: the row has 2 cells"),
        ("..\n.x", "line 2: cell 2 is 'x'"),
        ("#####\n#. .#", "line 2: cell 3 is ' '"),
        ("#####\n#   #", "line 2: the row has 2 cells"),
        ("# my maze\n...", "line 1: cell 2 is ' '"),
        (".,T", "cell 2 is ','"),
        (".\N{GHOST}", "cell 2 is '\N{GHOST}'"),
        ("##", "every cell of the grid is a wall"),
        ([[0, 1]], "must be a string"),
        (HEADER + "....", "line 2: the height is 2, but 1 rows follow"),
        (HEADER + "....\n...", "line 6: the row has 3 cells"),
        (HEADER + "....\n..F.", "line 6: cell 3 is 'F'"),
        ("type octile\nwidth 1\nheight 1\nmap\n.", "line 1: a MovingAI map starts with"),
        ("type octile\nheight 99999999999\nwidth 99999999999\nmap\n.", "but 1 rows follow"),
    ],
)
def test_bad_layouts(text, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.GridWorld.from_text(text)


def test_bad_files_are_named(tmp_path):
    (tmp_path / "wide.txt").write_text("..\n.T\n", encoding="utf-16")
    (tmp_path / "bare.map").write_text("..\n.T\n")
    for name, message in [
        ("wide.txt", "wide.txt is not UTF-8"),
        ("bare.map", "bare.map, line 1: a MovingAI map starts"),
        ("absent.txt", "cannot read .*absent.txt"),
    ]:
        with pytest.raises(sb.ModelError, match=message):
            sb.GridWorld.read(tmp_path / name)


@pytest.mark.parametrize(("moves", "arrows"), [(5, "↑→↓←○"), (5, "^ > V < O"), (8, "^>v<↗↘↙↖")])
def test_each_arrow_names_its_action(moves, arrows):
    world = sb.GridWorld.from_text("." * moves, moves=moves)
    assert world.policy_from_arrows(arrows).tolist() == list(range(moves))


def test_cells_without_a_choice_need_no_arrow():
    world = sb.GridWorld.from_text(".#.T", terminal_targets=True, jumps=[((0, 0), (0, 2))])
    assert world.policy_from_arrows(".#>T").tolist() == [0, 1, 0]
    assert world.policy_from_arrows(">>>>").tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("arrows", "message"),
    [
        (">#", "end after 1 rows"),
        (">#\n>>\n>>", "end after 3 rows"),
        (">#\n>", "line 2: the row has 1 cells"),
        (">#\n>o", "line 2: cell 2 is 'o'.*4 moves"),
        (">#\n>T", "line 2: cell 2 is free but has no arrow"),
        ("#>\n>>", "line 1: cell 1 is free but has no arrow"),
    ],
)
def test_bad_arrows(arrows, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.GridWorld.from_text([".#", ".T"], moves=4).policy_from_arrows(arrows)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"moves": 6}, "moves is 6"),
        ({"slip": 1.5}, "slip is 1.5"),
        ({"step_reward": np.nan}, "step_reward is nan"),
        ({"terminal_targets": "no"}, "terminal_targets is 'no'"),
        ({"targets": (0, 0)}, "a target is 0"),
        ({"targets": [(0, 1)]}, r"\(0, 1\) is a wall; use a free cell, such as \(1, 0\)"),
        ({"targets": [(-1, 0)]}, "outside the grid"),
        ({"jumps": [(0, 0, 1, 1)]}, "a jump is"),
        ({"jumps": [((0, 0), (2, 0))]}, r"destination \(2, 0\) is outside"),
        ({"jumps": [((0, 0), (1, 0)), ((0, 0), (1, 1))]}, "two jumps"),
        ({"jumps": [((1, 1), (0, 0))], "terminal_targets": True}, "is a terminal target"),
    ],
)
def test_bad_rules(rules, message):
    with pytest.raises(sb.ModelError, match=message):
        sb.GridWorld.from_text([".#", ".T"], **rules)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda world: world.process("greedy", 0.9), "the policy is 'greedy'"),
        (lambda world: world.process([0, 256], 0.9), "action 256 in state 1"),
        (lambda world: world.process([0], 0.9), "has shape"),
        (lambda world: world.process(np.full((2, 5), 0.3), 0.9), "sum to 1.5"),
        (lambda world: world.process("uniform", 0.9, epsilon=2), "epsilon is 2"),
        (lambda world: world.process("shortest-path", 0.9), "needs a target"),
        (lambda world: world.mdp(1.1), "gamma is 1.1"),
        (lambda world: world.to_grid([1, 2, 3]), "each of the 2 states"),
        (lambda world: world.state_at(0, 0.5), r"the cell is \(0, 0.5\)"),
        (lambda _: sb.GridWorld([[0, 4]]), "codes from 0 to 4"),
        (lambda _: sb.GridWorld([[0, 0], [0]]), "two-dimensional"),
        (lambda _: sb.GridWorld(["..", ".T"]), "from_text"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(sb.ModelError, match=message):
        call(sb.GridWorld.from_text(".."))


def test_the_example_grids_and_their_arrows_load():
    layouts = [path for path in GRIDS.iterdir() if ".arrows" not in path.suffixes]
    worlds = {path.stem: sb.GridWorld.read(path) for path in layouts}
    assert (worlds["park"].shape, worlds["park"].n_states) == ((6, 10), 42)
    for path in GRIDS.glob("*.arrows.txt"):
        world = worlds[path.name.partition(".")[0]]
        assert len(world.read_policy(path)) == world.n_states


def test_real_maps_have_their_published_sizes_and_path_lengths(reference):
    for name, metadata in json.loads((reference / "maps" / "maps.json").read_text()).items():
        world = sb.GridWorld.read(reference / "maps" / name)
        assert world.shape == (metadata["height"], metadata["width"])
        assert world.n_states == metadata["passable"]
        if scenario := metadata.get("scenario"):
            rules = {"moves": 8, "step_reward": 1, "target_reward": 0, "terminal_targets": True}
            world = sb.GridWorld(world.cells, targets=[scenario["goal_xy"][::-1]], **rules)
            chain = world.process("shortest-path", 1)
            state, length = world.state_at(*scenario["start_xy"][::-1]), 0
            while not chain.labels["target"][state] and length < world.n_states:
                length += max(chain.rewards[state], 1)
                state = chain.transitions.indices[chain.transitions.indptr[state]]
            assert length == pytest.approx(scenario["published_octile_length"], rel=1e-5)
