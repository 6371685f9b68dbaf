"""Every public function and command, as calls on one gridworld."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from shutil import copyfile
from typing import Any

import numpy as np

import sparse_bellman as sb
from sparse_bellman import analysis, formats, plot
from sparse_bellman.evaluation.methods import METHODS

GAMMA, RTOL, STEPS = 0.99, 1e-6, 20
UNIT = "one SciPy sweep"
RULES = {"moves": 4, "slip": 0.1, "step_reward": -0.01, "terminal_targets": True}

Calls = dict[str, Callable[[], Any]]


class Inputs:
    """A slippery grid with rooms, and everything that is made from it, in memory and in files."""

    def __init__(self, side: int, directory: Path) -> None:
        self.side, self.directory = side, directory
        self.kind = "rooms" if side > 5 else "open"
        self.world = sb.GridWorld.generate(self.kind, side, **RULES)
        self.mdp = self.world.mdp(GAMMA)
        self.policy = self.world.shortest_path_policy()
        self.process = self.world.process(self.policy, GAMMA, epsilon=0.2)
        self.result = sb.evaluate(self.process, rtol=RTOL)
        sb.save(directory / "chain.npz", self.process)
        sb.save(directory / "mdp.npz", self.mdp)
        np.save(directory / "policy.npy", self.policy)
        rows = np.array(list(".#FT"), "S1")[self.world.cells]
        (directory / "layout.txt").write_bytes(b"\n".join(row.tobytes() for row in rows))
        copyfile(Path(__file__).with_name("function_models.py"), directory / "models.py")
        (directory / "jobs.toml").write_text(
            f'[models.chain]\npath = "chain.npz"\n[[jobs]]\ngamma = [0.9, {GAMMA}]\nrtol = {RTOL}\n'
        )

    def split_by_action(self) -> list[Any]:
        n_actions = self.mdp.n_actions
        return [self.mdp.transitions[action::n_actions] for action in range(n_actions)]


def get_functions(inputs: Inputs) -> Calls:
    return _get_construction_calls(inputs) | _get_solver_calls(inputs) | _get_file_calls(inputs)


def get_commands(inputs: Inputs) -> dict[str, str]:
    """Return the arguments of each command, which runs in `inputs.directory`."""
    grid = f"grid --kind {inputs.kind} --size {inputs.side} --gamma {GAMMA}"
    solving = [
        grid,
        "evaluate chain.npz",
        "optimize mdp.npz",
        "advantages mdp.npz --policy policy.npy",
        "compare mdp.npz --policy policy.npy --against uniform",
        "occupancy chain.npz",
        "variance chain.npz",
        f"finite-horizon chain.npz --steps {STEPS}",
        "reach chain.npz --target target",
        "reward-until chain.npz --target target",
    ]
    others = ["info mdp.npz", "convert chain.npz converted.mtx", "batch jobs.toml"]
    others.append(f"bench --axis threads --states {inputs.side**2} --method auto --no-plots")
    lines = [f"{line} --rtol {RTOL}" for line in solving] + others
    commands = {f"sparse-bellman {line.split()[0]}": line for line in lines}
    function = f"models.py:build_routing -p state_count={inputs.side**2}"
    return commands | {
        "sparse-bellman convert FILE.py:FUNCTION": f"convert {function} built.npz",
        "sparse-bellman evaluate --out FILE.csv": "evaluate chain.npz --out values.csv",
    }


def _get_construction_calls(inputs: Inputs) -> Calls:
    world, mdp, process, policy = inputs.world, inputs.mdp, inputs.process, inputs.policy
    matrix, rewards, values = process.transitions, process.rewards, inputs.result.values
    entries, pairs = matrix.tocoo(), np.indices(mdp.rewards.shape, np.int32).reshape(2, -1)
    transition_rewards, table = rewards[entries.row], mdp.epsilon_greedy(policy, 0.2)
    by_action, layout = inputs.split_by_action(), (inputs.directory / "layout.txt").read_text()
    coordinates = np.nonzero(world.cells != 1)
    cell_rules = {"cell_rewards": np.ones(world.shape), "wind": np.arange(inputs.side) % 3}
    windy_world = sb.GridWorld(world.cells, **RULES, **cell_rules)
    last_cell = np.argwhere(world.cells == 0)[-1].tolist()
    return {
        UNIT: lambda: rewards + GAMMA * (matrix @ values),
        "GridWorld.generate": lambda: sb.GridWorld.generate(inputs.kind, inputs.side, **RULES),
        "GridWorld.read": lambda: sb.GridWorld.read(inputs.directory / "layout.txt", **RULES),
        "GridWorld.from_text": lambda: sb.GridWorld.from_text(layout, **RULES),
        "GridWorld": lambda: sb.GridWorld(world.cells, **RULES),
        "GridWorld.state_at": lambda: world.state_at(*last_cell),
        "GridWorld.state_at(arrays)": lambda: world.state_at(*coordinates),
        "GridWorld.mdp": lambda: world.mdp(GAMMA),
        "GridWorld.mdp, with wind and cell_rewards": lambda: windy_world.mdp(GAMMA),
        "GridWorld.process": lambda: world.process("uniform", GAMMA),
        "GridWorld.shortest_path_policy": world.shortest_path_policy,
        "GridWorld.to_grid": lambda: world.to_grid(values),
        "RewardProcess": lambda: sb.RewardProcess(matrix, rewards, GAMMA),
        "RewardProcess.from_outcomes": lambda: sb.RewardProcess.from_outcomes(
            *entries.coords, entries.data, transition_rewards, GAMMA
        ),
        "RewardProcess.with_rewards": lambda: process.with_rewards(values),
        "RewardProcess.with_gamma": lambda: process.with_gamma(0.9),
        "RewardProcess.state_mask": lambda: process.state_mask([0, 1]),
        "RewardProcess.outcomes": process.outcomes,
        "RewardProcess.reward_second_moment": lambda: process.reward_second_moment,
        "MDP": lambda: sb.MDP(mdp.transitions, mdp.rewards, GAMMA),
        "MDP.from_actions": lambda: sb.MDP.from_actions(by_action, mdp.rewards, GAMMA),
        "MDP.from_pairs": lambda: sb.MDP.from_pairs(
            *pairs, mdp.transitions, mdp.rewards.ravel(), GAMMA
        ),
        "MDP.with_rewards": lambda: mdp.with_rewards(values),
        "MDP.state_mask(expression)": lambda: mdp.state_mask("row = 0 & column < 3"),
        "MDP.under(actions)": lambda: mdp.under(policy),
        "MDP.under(probabilities)": lambda: mdp.under(table),
        "MDP.epsilon_greedy": lambda: mdp.epsilon_greedy(policy, 0.2),
        "MDP.q_values": lambda: mdp.q_values(values),
        "MDP.greedy_policy": lambda: mdp.greedy_policy(values),
    }


def _get_solver_calls(inputs: Inputs) -> Calls:
    mdp, process, policy = inputs.mdp, inputs.process, inputs.policy
    targets, solver = process.labels["target"], sb.Solver(process)
    solver.solve(rtol=RTOL)
    methods = {
        f'evaluate("{method}")': lambda method=method: sb.evaluate(process, method, rtol=RTOL)
        for method in METHODS
    }
    return methods | {
        "Solver.solve, prepared": lambda: solver.solve(process.rewards + 1, rtol=RTOL),
        f"iterates, {STEPS} terms": lambda: next(islice(sb.iterates(process), STEPS - 1, None)),
        "optimize": lambda: sb.optimize(mdp, rtol=RTOL),
        "advantages": lambda: analysis.advantages(mdp, policy, rtol=RTOL),
        "compare_policies": lambda: analysis.compare_policies(mdp, policy, "uniform", rtol=RTOL),
        "occupancy": lambda: analysis.occupancy(process, "uniform", rtol=RTOL),
        "return_variance": lambda: analysis.return_variance(process, rtol=RTOL),
        f"finite_horizon, {STEPS} steps": lambda: analysis.finite_horizon(mdp, STEPS, rtol=RTOL),
        "reach_probability": lambda: analysis.reach_probability(process, targets, rtol=RTOL),
        "reward_until": lambda: analysis.reward_until(process, targets, rtol=RTOL),
    }


def _get_file_calls(inputs: Inputs) -> Calls:
    """Each `load` reads what the `save` before it wrote."""
    directory, values, calls = inputs.directory, inputs.result.values, {}
    for suffix in ".npz", ".mtx", ".csv":
        path = directory / f"saved{suffix}"
        options = {"rewards": directory / "saved.rewards.mtx"} if suffix == ".mtx" else {}
        calls[f"save({suffix})"] = lambda path=path: sb.save(path, inputs.process)
        calls[f"load({suffix})"] = lambda path=path, more=options: sb.load(
            path, gamma=GAMMA, **more
        )
    calls["load(.npz, mmap=True)"] = lambda: sb.load(directory / "chain.npz", mmap=True)
    calls["mapped_members"] = lambda: formats.mapped_members(directory / "chain.npz")
    calls["load_policy(.npy)"] = lambda: formats.load_policy(directory / "policy.npy", inputs.mdp)
    for suffix in ".npy", ".csv":
        calls[f"write_results({suffix})"] = lambda path=directory / f"values{suffix}": (
            formats.write_results(path, {"values": values})
        )
    if find_spec("matplotlib"):
        from matplotlib.figure import Figure

        def draw_figure(function: Callable[..., Any], *arguments: Any) -> None:
            function(*arguments, ax=Figure().subplots()).figure.savefig(directory / "plot.png")

        calls["plot_values"] = lambda: draw_figure(
            plot.plot_values, inputs.world, values, inputs.policy
        )
        calls["plot_convergence"] = lambda: draw_figure(plot.plot_convergence, [inputs.result])
    return calls
