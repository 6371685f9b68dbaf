"""Discretized dynamical systems under a fixed controller."""

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import Family, Workload, build_transition_matrix


def build_mountain_car(n_states: int, rng: Generator) -> Workload:
    """Pushing along the velocity, interpolated on a grid of positions and velocities."""
    side = round(n_states**0.5)
    position, velocity = np.indices((side, side)).reshape(2, -1) / (side - 1)
    position, velocity = 1.8 * position - 1.2, 0.14 * velocity - 0.07
    is_live = 1.0 * (position < 0.5)
    velocity = velocity + 0.001 * np.sign(velocity) - 0.0025 * np.cos(3 * position)
    position = np.array([(position + velocity + 1.2) / 1.8, (velocity + 0.07) / 0.14])
    (down, right), (row, column) = np.modf(position.clip(0, 1) * (side - 1.0001))
    corners = (row * side + column).astype(int)[:, None] + [0, 1, side, side + 1]
    probabilities = np.column_stack([a * b for a in (1 - down, down) for b in (1 - right, right)])
    return Workload(
        build_transition_matrix(corners, probabilities * is_live[:, None]), -is_live, 1.0
    )


def build_racetrack(n_states: int, rng: Generator, speeds: int = 25) -> Workload:
    """Laps with a speed limit that varies. Braking may fail, and going far too fast crashes."""
    length = max(n_states // speeds, 50)
    position, speed = np.indices((length, speeds)).reshape(2, -1)
    limit = speeds * (0.6 + 0.3 * np.sin(position / 200))
    acceleration = np.sign(limit - speed).astype(int)
    next_speed = (speed[:, None] + acceleration[:, None] * [1, 0, -1]).clip(0, speeds - 1)
    successors = (position[:, None] + next_speed) % length * speeds + next_speed
    crashes = speed > limit + 3
    successors[crashes] = (position[crashes] // 1000 * 1000 * speeds)[:, None]
    return Workload(
        build_transition_matrix(successors, [0.7, 0.2, 0.1]), speed - 100.0 * crashes, 0.999
    )


def build_rotor(n_states: int, rng: Generator) -> Workload:
    """A damped linear system in three dimensions, interpolated on a grid."""
    side = round(n_states ** (1 / 3))
    points = np.indices((side,) * 3).reshape(3, -1) / (side - 1) * 2 - 1
    motion = np.array([[0.97, 0.2, 0], [-0.2, 0.97, 0.05], [0, -0.05, 0.98]])
    shares, cells = np.modf(((motion @ points + 1) / 2).clip(0, 1) * (side - 1.0001))
    corners = np.indices((2,) * 3).reshape(3, 1, -1)
    successors = np.ravel_multi_index(tuple(cells.astype(int)[..., None] + corners), (side,) * 3)
    probabilities = np.where(corners, shares[..., None], 1 - shares[..., None]).prod(axis=0)
    return Workload(
        build_transition_matrix(successors, probabilities), -(points**2).sum(axis=0), 0.99
    )


def build_pendulum(n_states: int, rng: Generator) -> Workload:
    """A pendulum is pumped toward the top by a noisy motor, and rounded to a grid."""
    side = round(n_states**0.5)
    angle, speed = np.indices((side, side)).reshape(2, -1, 1) / side
    angle, speed = 2 * np.pi * angle, 16 * speed - 8
    energy_deficit = 10 * (1 + np.cos(angle)) - speed**2 / 2
    torque = (0.3 * energy_deficit * speed).clip(-2, 2) + np.array([-1.5, 0, 1.5])
    next_point = speed + 0.05 * (torque - 10 * np.sin(angle))
    coordinates = (angle + 0.05 * next_point) / (2 * np.pi) * side, (next_point + 8) / 16 * side
    cells = np.ravel_multi_index(
        tuple(np.rint(coordinates).astype(int)), (side, side), ("wrap", "clip")
    )
    return Workload(build_transition_matrix(cells, [0.25, 0.5, 0.25]), -np.cos(angle).ravel(), 0.99)


def build_cart(n_states: int, rng: Generator) -> Workload:
    """A linear controller parks a cart in gusts of wind, on a grid of positions and speeds."""
    side = round(n_states**0.5)
    position, speed = np.indices((side, side)).reshape(2, -1, 1) - side // 2
    gusts = side / 100 * np.array([-2, -1, 0, 1, 2])
    next_point = position + 0.1 * speed + 0 * gusts, speed - 0.1 * (position + speed / 2) + gusts
    coordinates = (
        np.floor(np.array(next_point) + rng.random((2, side**2, 5))).astype(int) + side // 2
    )
    successors = np.ravel_multi_index(tuple(coordinates), (side, side), mode="clip")
    costs = (position**2 + 0.1 * speed**2).ravel() / side**2
    return Workload(build_transition_matrix(successors, [0.1, 0.2, 0.4, 0.2, 0.1]), -costs, 0.995)


EVALUATION: dict[str, Family] = {
    "mountain-car-1": build_mountain_car,
    "racetrack-0.999": build_racetrack,
    "rotor-0.99": build_rotor,
    "pendulum-0.99": build_pendulum,
    "cart-0.995": build_cart,
}
