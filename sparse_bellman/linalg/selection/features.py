"""Measure a matrix around a sample of its rows. No decision is made here."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sparse_bellman.backends.cpu import csr
from sparse_bellman.graph.ordering import Ball, find_ball
from sparse_bellman.linalg.system import LinearSystem, MMatrix

_MAX_EDGES_PER_ROW = 64
_MAX_PATHS = 8_000
_BALL_COUNT, _BALL_SIZE = 3, 8_000
_DOMINANCE_RATIO = 1.4
_DISTANT_FRACTION = 1 / 16  # Of the size: the difference in index from which an edge is distant.
_BURN_IN_STEPS = 4


@dataclass(frozen=True)
class MatrixFeatures:
    """Estimates for the graph of the off-diagonal weights. Fractions are from 0 to 1.

    Attributes:
        condition: The diagonal times the norm of the inverse: for a Markov chain, its horizon.
        shift_fraction: The part of the mean row sum that the shift contributes.
        mean_degree: The edges of a row that has any.
        empty_fraction: The rows without entries.
        asymmetry: The weight that no opposite edge balances.
        dominant_fraction: The rows whose heaviest edge is much heavier than the next.
        non_dominant_weight: The weight off the heaviest edge of each row.
        distant_fraction: The edges between rows whose indices are far apart.
        triangle_fraction: The edges whose end is also reached by a path of two.
        fill_weight: The weight of the two-edge paths that cause fill in the given order.
        off_block_weight: The weight of the edges between the rows of different threads.
        dimension: The exponent with which neighborhoods grow: 2 on a flat grid.
        girth: The length of a typical shortest cycle, or inf.
        is_homogeneous: Whether all rows have the same weights, as in a walk on a group.
    """

    size: int
    is_transposed: bool
    condition: float
    shift_fraction: float
    mean_degree: float
    empty_fraction: float
    asymmetry: float
    dominant_fraction: float
    non_dominant_weight: float
    distant_fraction: float
    triangle_fraction: float
    fill_weight: float
    off_block_weight: float
    dimension: float
    girth: float
    is_homogeneous: bool


class _Edges(NamedTuple):
    owners: np.ndarray  # The index of each edge's row in the list of rows.
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def sample_matrix_features(system: LinearSystem) -> MatrixFeatures:
    matrix, graph = system.matrix, system.matrix.off_diagonal
    rows = csr.sample_indices(0, matrix.size)
    edges = _list_edges(graph, rows)
    degrees = np.bincount(edges.owners, minlength=len(rows))
    total_weight, edge_count = float(edges.weights.sum()) or 1.0, len(edges.owners) or 1
    heaviest, second_heaviest = _find_heaviest_weights(edges)
    roots = edges.sources[:: edge_count // _BALL_COUNT + 1].tolist() or [0]
    balls = [find_ball(graph, root, min(_BALL_SIZE, matrix.size // 4 + 1)) for root in roots]
    block_starts = [start for start, _ in csr.partition_matrix(graph)]
    source_blocks, target_blocks = np.searchsorted(block_starts, edges[1:3], side="right")
    distances = np.abs(edges.targets - edges.sources)
    return MatrixFeatures(
        size=matrix.size,
        is_transposed=system.is_transposed,
        condition=_estimate_condition(matrix, total_weight / len(rows), balls),
        shift_fraction=matrix.shift * matrix.typical_inverse_norm if matrix.mean_row_sum else 1.0,
        mean_degree=edge_count / (np.count_nonzero(degrees) or 1),
        empty_fraction=_compute_fraction(graph.indptr[rows] == graph.indptr[rows + 1]),
        asymmetry=_sum_unbalanced_weight(graph, edges) / total_weight,
        dominant_fraction=_compute_fraction(heaviest > _DOMINANCE_RATIO * second_heaviest),
        non_dominant_weight=1 - float(heaviest.sum()) / total_weight,
        distant_fraction=_compute_fraction(distances > _DISTANT_FRACTION * matrix.size),
        triangle_fraction=_measure_triangles(graph, edges),
        fill_weight=_measure_fill(graph, edges),
        off_block_weight=float(edges.weights[source_blocks != target_blocks].sum()) / total_weight,
        dimension=float(np.median([_estimate_dimension(ball) for ball in balls])),
        girth=float(np.median([ball.girth or math.inf for ball in balls])),
        is_homogeneous=bool(
            degrees.min() == degrees.max() > 0
            and not np.ptp(np.sort(edges.weights.reshape(len(rows), -1)), axis=0).any()
        ),
    )


def _compute_fraction(mask: np.ndarray) -> float:
    return np.count_nonzero(mask) / max(len(mask), 1)


def _list_edges(graph: sp.csr_array, rows: np.ndarray) -> _Edges:
    owners, entries = csr.list_entries(graph.indptr, rows, _MAX_EDGES_PER_ROW)
    is_edge = graph.indices[entries] != rows[owners]
    owners, entries = owners[is_edge], entries[is_edge]
    return _Edges(owners, rows[owners], graph.indices[entries], graph.data[entries])


def _list_continuations(graph: sp.csr_array, edges: _Edges) -> _Edges:
    """The second edges of two-edge paths. Their owners are indices of leading `edges`."""
    mean_degree = max(len(edges.owners) / len(csr.SAMPLE_FRACTIONS), 1)
    return _list_edges(graph, edges.targets[: int(_MAX_PATHS / mean_degree)])


def _estimate_condition(matrix: MMatrix, mean_weight: float, balls: list[Ball]) -> float:
    """Row sums that cluster, as on a boundary, do not act on a neighborhood without any."""
    inverse_norm = matrix.typical_inverse_norm
    if any(len(ball.vertices) > 1 and not matrix.row_sums[ball.vertices].any() for ball in balls):
        inverse_norm = 1 / max(matrix.shift, 1e-300)
    return inverse_norm if matrix.is_stochastic else 1 + inverse_norm * matrix.scale * mean_weight


def _find_heaviest_weights(edges: _Edges) -> tuple[np.ndarray, np.ndarray]:
    ranking = np.lexsort((-edges.weights, edges.owners))
    owners, weights = np.append(edges.owners[ranking], -1), np.append(edges.weights[ranking], 0)
    firsts = np.flatnonzero(np.diff(owners[:-1], prepend=-1))
    return weights[firsts], weights[firsts + 1] * (owners[firsts + 1] == owners[firsts])


def _sum_unbalanced_weight(graph: sp.csr_array, edges: _Edges) -> float:
    """Edges into empty rows are left out: eliminating those rows leaves a symmetric matrix."""
    if not len(edges.owners):
        return 0.0
    unbalanced = np.maximum(edges.weights - graph[edges.targets, edges.sources], 0)
    return float(unbalanced[graph.indptr[edges.targets] < graph.indptr[edges.targets + 1]].sum())


def _measure_triangles(graph: sp.csr_array, edges: _Edges) -> float:
    second, size = _list_continuations(graph, edges), np.int64(graph.shape[0])
    path_owners = edges.owners[second.owners]
    edge_keys = (edges.owners * size + edges.targets)[edges.owners <= path_owners.max(initial=0)]
    return _compute_fraction(np.isin(edge_keys, path_owners * size + second.targets))


def _measure_fill(graph: sp.csr_array, edges: _Edges) -> float:
    """Sampled after a few steps of the random walk, which leave out rows that carry no flow."""
    for _ in range(_BURN_IN_STEPS):
        if len(edges.owners):
            totals = np.cumsum(edges.weights)
            selected = np.searchsorted(totals, csr.SAMPLE_FRACTIONS * totals[-1])
            edges = _list_edges(graph, edges.targets[selected])
    second = _list_continuations(graph, edges)
    weights = edges.weights[second.owners] * second.weights
    is_fill = (second.sources < edges.sources[second.owners]) & (second.sources < second.targets)
    return float(weights[is_fill].sum() / (weights.sum() or 1.0))


def _estimate_dimension(ball: Ball) -> float:
    """The doubling dimension: log2 of the growth from half the radius to the whole."""
    volumes = np.cumsum(np.bincount(ball.distances))[:-1]  # The last layer may be incomplete.
    if len(volumes) < 3:
        return math.inf if len(ball.vertices) > _MAX_EDGES_PER_ROW else 0.0
    radii, log_volumes = np.log2(np.arange(len(volumes)) + 0.5), np.log2(volumes)
    return float(log_volumes[-1] - np.interp(radii[-1] - 1, radii, log_volumes))
