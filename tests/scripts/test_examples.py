"""Each example runs, and gives the answer that theory predicts."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparse_bellman as sb

EXAMPLES = Path(__file__).resolve().parents[2] / "scripts" / "examples"


def run_example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_inventory_orders_up_to_one_level_below_a_threshold():
    orders = sb.optimize(run_example("inventory")["build_model"](capacity=15)).policy
    stocks = np.flatnonzero(orders)
    assert_array_equal(stocks, range(len(stocks)))
    assert len(stocks) > 1 and len(set(stocks + orders[stocks])) == 1


def test_td_approaches_the_exact_values(capsys):
    mdp = run_example("key_and_door")["build_model"]()
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert errors == sorted(errors, reverse=True) and errors[-1] < 0.1
    # Two steps lead to the key, and six more to the target.
    assert np.isclose(sb.optimize(mdp).values[mdp.labels["init"]], 0.9**7).all()


def test_admission_control_beats_every_other_threshold():
    mdp = run_example("admission_control")["build_model"](capacity=8)
    lengths, values = np.arange(9), []
    for threshold in range(9):
        arrivals = 0.9 * (lengths < threshold)
        rates = np.diag(arrivals[:-1], 1) + np.eye(9, k=-1)
        system = np.diag(0.01 + rates.sum(axis=1)) - rates
        values.append(np.linalg.solve(system, 10 * arrivals - lengths))
    assert_allclose(sb.optimize(mdp).values, np.max(values, axis=0), rtol=1e-7)


def test_one_year_default_probabilities_are_those_of_the_spreadsheet():
    pytest.importorskip("python_calamine")
    table = run_example("credit_ratings")["table"].set_index("rating")
    assert_allclose(table.loc[["AAA", "B", "CCC"], "default in 1 y"], [0, 4.7 / 99.9, 0.29])
