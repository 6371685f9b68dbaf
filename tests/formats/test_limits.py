"""Small files that could take unbounded time, memory or disk space."""

import gzip
import lzma

import numpy as np
import pytest

import sparse_bellman as sb
from sparse_bellman.backends.cpu import threads
from sparse_bellman.formats import write_results

pa = pytest.importorskip("pyarrow")

BANNER = "%%MatrixMarket matrix coordinate real general\n"
MALFORMED_JSON = {
    "nested": "[" * 200_000,
    "nested names": '{"shape":[1,1],"label_names":[],"state_names":' + "[" * 99 + "]" * 99 + "}",
    "long integer": '{"shape":[1,1],"gamma":' + "9" * 5000 + "}",
    "overflow": '{"shape":[1,1],"gamma":' + "9" * 400 + "}",
    "exits": '{"shape":[1,1],"exits":[[99999999999],[1]]}',
    "labels": '{"shape":[1,1],"labels":[1]}',
}


@pytest.mark.parametrize("filler", [b"\n", b"\r", b" \n", b",,\r\n", b"#\n", b" "])
@pytest.mark.parametrize("name", ["m.csv.gz", "m.tra.xz", "m.mtx.gz"])
def test_compressed_blank_lines_are_refused(write_file, name, filler):
    block = (gzip if name.endswith(".gz") else lzma).compress(filler * 1_000_000)
    with pytest.raises(sb.ModelError, match="without data"):
        sb.load(write_file(block * 100, name))


def test_many_short_blank_rows_are_refused(write_file):
    with pytest.raises(sb.ModelError, match="rows are blank"):
        sb.load(write_file("state,to,p\n" + " \n" * 300_000))


@pytest.mark.parametrize("name", MALFORMED_JSON)
def test_malformed_json_is_refused(write_file, tmp_path, name):
    path = write_file(f"{BANNER}%sparse_bellman {MALFORMED_JSON[name]}\n1 1 1\n1 1 1", "m.mtx")
    with pytest.raises(sb.ModelError, match="damaged"):
        sb.load(path)
    sb.save(path := tmp_path / "m.npz", sb.RewardProcess([[1]], 1, 0.5))
    with np.load(path) as file:
        members = dict(file) | {"names": np.frombuffer(MALFORMED_JSON[name].encode(), np.uint8)}
    np.savez(path, **members)
    with pytest.raises(sb.ModelError, match="damaged"):
        sb.load(path)


@pytest.mark.parametrize(
    ("name", "template"),
    [("m.tra", "{} 1\n0 0 1"), ("m.tra", "dtmc\n0 {} 1"), ("m.mtx", BANNER + "{} 1 1\n1 1 1")],
)
def test_long_integer_is_refused(write_file, name, template):
    with pytest.raises(sb.ModelError, match="line"):
        sb.load(write_file(template.format("9" * 5000), name))


def test_one_long_name_does_not_pad_the_others(tmp_path):
    names = ["x" * 1000, *(f"s{index}" for index in range(1, 5000))]
    states = np.arange(5000)
    process = sb.RewardProcess.from_outcomes(states, states, np.ones(5000), 0, 1, state_names=names)
    for suffix in (".npz", ".csv", ".mtx"):
        sb.save(tmp_path / f"m{suffix}", process)
    write_results(tmp_path / "v.npz", {"values": np.zeros(5000)}, state_names=process.state_names)
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 300_000
    with np.load(tmp_path / "v.npz") as file:
        assert file["state_names"].tolist() == names


def test_pyarrow_uses_at_most_the_thread_count(write_file, monkeypatch):
    from pyarrow import csv

    read_csv, counts, original_count = csv.read_csv, [], pa.cpu_count()
    monkeypatch.setattr(threads, "get_threads", lambda: 2)
    monkeypatch.setattr(csv, "read_csv", lambda *a: counts.append(pa.cpu_count()) or read_csv(*a))
    pa.set_cpu_count(8)
    try:
        sb.load(write_file("state,to,p\n0,0,1"))
        assert (counts, pa.cpu_count()) == ([2], 8)
    finally:
        pa.set_cpu_count(original_count)
