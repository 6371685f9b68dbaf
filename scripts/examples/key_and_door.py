"""A gridworld whose door needs a key: TD(0) on simulated steps, scored against the exact values."""

import numpy as np

import sparse_bellman as sb

LAYOUT = ["#######", "#..#.T#", "#..D..#", "#K.#..#", "#######"]
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}


def list_outcomes(state, action):
    row, column, has_key = state[0] + MOVES[action][0], state[1] + MOVES[action][1], state[2]
    cell = LAYOUT[row][column]
    if cell == "#" or (cell == "D" and not has_key):
        return [(1.0, state, 0.0)]
    return [(1.0, (row, column, has_key or cell == "K"), float(cell == "T"), cell == "T")]


def build_model(gamma=0.9):
    names = ["row", "column", "has_key"]
    return sb.MDP.from_function(list_outcomes, [(1, 1, False)], list(MOVES), gamma, names)


def compute_td_error(mdp, episode_count, step_size=0.01):
    policy = mdp.epsilon_greedy(sb.optimize(mdp).policy, 0.3)
    options = {"start": "uniform", "episode_count": episode_count, "max_steps": 200, "seed": 0}
    steps, values = sb.simulate_episodes(mdp, policy, **options), np.zeros(mdp.n_states)
    for step, state in enumerate(steps.states):
        next_value = 0.0 if steps.terminated[step] else values[steps.next_states[step]]
        values[state] += step_size * (steps.rewards[step] + mdp.gamma * next_value - values[state])
    return np.abs(values - sb.evaluate(mdp.under(policy)).values).max()


if __name__ == "__main__":
    for episode_count in 100, 1_000, 10_000:
        error = compute_td_error(build_model(), episode_count)
        print(f"{episode_count:6} episodes: max error {error:.3f}")
