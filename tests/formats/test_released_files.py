"""Files that release 0.1.0 wrote. Never regenerate them: they stand for the files of users."""

import json
from pathlib import Path

import numpy as np
import pytest

import sparse_bellman as sb

DIRECTORY = Path(__file__).parents[1] / "data" / "release_0_1_0"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_released_file_has_its_values(name):
    pytest.importorskip("pyarrow")
    expected = EXPECTED[name]
    model = sb.load(DIRECTORY / name, gamma=expected["gamma"] if name.endswith(".csv") else None)
    assert model.gamma == expected["gamma"]
    assert list(model.transitions.shape) == expected["shape"]
    assert list(model.labels) == expected["labels"]
    if isinstance(model, sb.MDP):
        assert list(model.state_names) == expected["state_names"]
        assert list(model.action_names) == expected["action_names"]
        assert model.available.tolist() == expected["available"]
        model = model.under("uniform")
        np.testing.assert_allclose(sb.return_variance(model).values, expected["variance"], 1e-6)
    np.testing.assert_allclose(sb.evaluate(model).values, expected["values"], 1e-7)
