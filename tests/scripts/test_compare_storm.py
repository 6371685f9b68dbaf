"""The comparison with Storm runs, and both sides match the published value."""

import json
import os
import subprocess
import sys

import pytest

from tests.scripts.test_benchmarks import SCRIPTS


@pytest.mark.skipif(not hasattr(os, "fork"), reason="benchmarks need fork()")
def test_both_sides_match_the_published_value(reference, tmp_path):
    pytest.importorskip("stormpy")
    arguments = ["--reference", reference, "--output", tmp_path, "--properties", "echoring"]
    subprocess.run([sys.executable, SCRIPTS / "compare_storm.py", *arguments], check=True)
    (record,) = json.loads((tmp_path / "storm.json").read_text())["records"]
    assert record["ours"]["error"] <= 1e-6
    assert record["storm"]["error"] <= 1e-6
