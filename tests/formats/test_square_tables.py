"""Square matrices in CSV files and workbooks, as people save them."""

import numpy as np
import pytest

import sparse_bellman as sb

pytest.importorskip("pyarrow")

EXPECTED = np.array([[0.9, 0.1, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]])
NAMES = ["sun", "fog", "rain"]
BARE = "0.9,0.1,0\n0.25,0.5,0.25\n0,0.5,0.5\n"
ROWS = "sun,0.9,0.1,0\nfog,0.25,0.5,0.25\nrain,0,0.5,0.5\n"
LABELLED = ",sun,fog,rain\n" + ROWS
COUNTS = "from,sun,fog,rain\nsun,9,1,0\nfog,1,2,1\nrain,0,3,3\n"
TOTALS = "from,sun,fog,rain,All\nsun,9,1,0,10\nfog,1,2,1,4\nrain,0,3,3,6\nAll,10,6,4,20\n"


def add_row_numbers(text, start):
    return "".join(f"{index},{line}\n" for index, line in enumerate(text.splitlines(), start))


def convert_dialect(text):
    body = text.replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n;;\r\n")
    return f"\ufeffWeather, 1981-2020\r\n\r\n{body}Source: a textbook, page 12\r\n"


LAYOUTS = {
    "bare": (BARE, None),
    "savetxt header": ("# sun,fog,rain\n" + BARE, NAMES),
    "labelled": (LABELLED, NAMES),
    "tabs": (LABELLED.replace(",", "\t"), NAMES),
    "corner": ("From/To" + LABELLED, NAMES),
    "no corner": (LABELLED[1:], NAMES),
    "letter case": (",SUN,Fog,RAIN\n" + ROWS, NAMES),
    "prefixes": (",to_sun,to_fog,to_rain\n" + ROWS, NAMES),
    "column order": (",rain,sun,fog\nsun,0,.9,.1\nfog,1/4,1/4,1/2\nrain,50%,0,50 %\n", NAMES),
    "blanks and dashes": (LABELLED.replace("0.1,0", "0.1,").replace("rain,0", "rain,-"), NAMES),
    "merged cells": (",,To\n,,sun,fog,rain\nFrom," + ROWS.replace("\n", "\n,"), NAMES),
    "from and to": ("From,To,,\n" + LABELLED, NAMES),
    "labels last": ("sun,fog,rain,state\n0.9,0.1,0,sun\n.25,.5,.25,fog\n0,.5,.5,rain\n", NAMES),
    "notes": (",sun,fog,rain,Checked\n" + ROWS.replace("\n", ",yes\n"), NAMES),
    "index and labels": (",from,sun,fog,rain\n" + add_row_numbers(ROWS, 0), NAMES),
    "column labels": ("sun,fog,rain\n" + BARE, NAMES),
    "row labels": (ROWS, NAMES),
    "pandas": (",0,1,2\n" + add_row_numbers(BARE, 0), None),
    "pandas without index": ("0,1,2\n" + BARE, None),
    "pandas without header": (add_row_numbers(BARE, 0), None),
    "pandas with named rows": (",0,1,2\n" + ROWS, NAMES),
    "R": ('"","sun","fog","rain"\n' + add_row_numbers(BARE, 1), NAMES),
    "numbers from 1": (",1,2,3\n" + add_row_numbers(BARE, 1), ["1", "2", "3"]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_chain(write_file, name):
    text, names = LAYOUTS[name]
    for content, normalize_rows in [(text, False), (convert_dialect(text), False), (text, True)]:
        process = sb.load(write_file(content), normalize_rows=normalize_rows)
        np.testing.assert_allclose(process.transitions.toarray(), EXPECTED)
        assert names == (None if process.state_names is None else process.state_names.tolist())


def test_the_default_output_of_savetxt(tmp_path):
    np.savetxt(tmp_path / "m.csv", EXPECTED, header="sun fog rain")
    process = sb.load(tmp_path / "m.csv")
    assert process.transitions.toarray().tolist() == EXPECTED.tolist()
    assert process.state_names.tolist() == NAMES


@pytest.mark.parametrize("content", [COUNTS, TOTALS, TOTALS.rpartition("All")[0]])
def test_counts_without_their_totals(write_file, content):
    process = sb.load(write_file(content), normalize_rows=True)
    np.testing.assert_allclose(process.transitions.toarray(), EXPECTED)


def test_a_state_without_a_row_is_declared(write_file):
    path = write_file("Year,2020\nRating,D,A,B\nA,1,90,9\nB,10,10,80\n")
    with pytest.raises(sb.ModelError, match=r"state 'D'.*terminal_states="):
        sb.load(path, normalize_rows=True)
    process = sb.load(path, normalize_rows=True, terminal_states="D", gamma=1).with_rewards(
        [1, 1, 0]
    )
    np.testing.assert_allclose(sb.evaluate(process).values, np.array([0.29, 0.2, 0]) / 0.011)


def test_rewards_from_a_column_or_a_file(write_file):
    process = sb.load(write_file(",Cost,b,a\na,3,1,0\nb,-4,0,1"))
    assert process.costs.tolist() == [3, -4]
    assert process.transitions.toarray().tolist() == [[0, 1], [1, 0]]
    process = sb.load(write_file(BARE), rewards=write_file("1\n2\n3", "r.txt"))
    assert process.rewards.tolist() == [1, 2, 3]


@pytest.mark.parametrize("states", ["R,P,S", "source,relay,target", "AA,Aa,aa"])
def test_states_that_are_named_like_columns(write_file, states):
    names = states.split(",")
    rows = [f"{name},{row}" for name, row in zip(names, BARE.splitlines(), strict=True)]
    process = sb.load(write_file("\n".join([f"from,{states}", *rows])))
    assert process.state_names.tolist() == names


@pytest.mark.parametrize(
    ("content", "normalize_rows", "message"),
    [
        (COUNTS, False, "line 2: .*is 9; .*normalize_rows=True"),
        (LABELLED.replace("0.9", "0.8"), False, "line 2: .*'sun' sum to 0.9"),
        (LABELLED.replace("0.9", "n/a"), True, "line 2: .*'n/a'"),
        (LABELLED.replace("fog,0", "frog,0"), True, "line 3: the label 'frog' is not among"),
        (LABELLED + "\n" + LABELLED, True, "line 6: "),
        (LABELLED + "sun,1,0,0", True, "line 5: the label 'sun' repeats"),
        (LABELLED.replace("0.1,0", "0.1,0,7"), False, "line 2: .*column without a label"),
        (COUNTS.replace("9", ""), True, "line 2: an empty cell may be 0 or missing"),
        (BARE + "1,0,0", True, "4 rows and 3 columns"),
        (BARE.rpartition("0,0.5")[0], True, "2 rows and 3 columns"),
        ("stat,next,prob\n0,1,1\n1,0,1\n2,0,1", True, "missing: state"),
        ("to\\from" + LABELLED, False, "transpose"),
        (",a,b\na,90,50\nb,10,50", True, "from state j to state i, or a count"),
        (TOTALS.replace("All", "Summe"), True, "a total or a state"),
        ("0,1,2\n1,5,6\n2,7,8", True, "labels of the states, or counts"),
        (",3,5\n3,,2\n5,2,", True, "labels of the states, or counts"),
        (",source,target\nsource,1,0\ntarget,1,1", False, "samples, or a square matrix"),
        (',a,b\na,"1,234",5\nb,1,1', True, "ambiguous"),
    ],
)
def test_a_wrong_or_ambiguous_matrix_is_refused(write_file, content, normalize_rows, message):
    with pytest.raises(sb.ModelError, match=rf"m\.csv[:,] .*{message}"):
        sb.load(write_file(content), normalize_rows=normalize_rows)


@pytest.fixture
def write_workbook(tmp_path):
    pytest.importorskip("python_calamine")
    openpyxl = pytest.importorskip("openpyxl")

    def write_workbook(**sheets):
        workbook = openpyxl.Workbook()  # Its first sheet stays empty.
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append([None, None, *row])
        workbook.save(tmp_path / "m.xlsx")
        return tmp_path / "m.xlsx"

    return write_workbook


def test_both_layouts_in_a_workbook(write_workbook):
    rows = [[name, *row] for name, row in zip(NAMES, EXPECTED.tolist(), strict=True)]
    matrix = [["Weather\nby day"], [], [None, *NAMES], *rows]
    assert (
        sb.load(write_workbook(notes=[["Read me"], ["Text"]], one=matrix))
        .transitions.toarray()
        .tolist()
        == EXPECTED.tolist()
    )
    table = [["State", "Next state", "p", "reward", "done"], [0, 0, 1, 1 / 3, True]]
    path = write_workbook(one=matrix, two=table)
    assert sb.evaluate(sb.load(path, sheet="two", gamma=1)).values == pytest.approx([1 / 3])
    for sheet, message in [(None, "choose with sheet="), ("three", "not in the workbook")]:
        with pytest.raises(sb.ModelError, match=message):
            sb.load(path, sheet=sheet)


@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "line 2: .*#DIV/0!"), ("=1/2", "D2 has no stored result")]
)
def test_a_cell_without_a_value_is_no_zero(write_workbook, cell, message):
    path = write_workbook(one=[[None, "a", "b"], ["a", cell, 1], ["b", 1, 1]])
    with pytest.raises(sb.ModelError, match=message):
        sb.load(path, normalize_rows=True)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(sb.ModelError, match="damaged"):
        sb.load(path)
