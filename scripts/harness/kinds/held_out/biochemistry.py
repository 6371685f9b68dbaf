"""Reaction kinetics and gene regulation."""

import numpy as np
from numpy.random import Generator

from sparse_bellman.bench.families import (
    Family,
    Workload,
    build_transition_matrix,
    find_neighbors,
    normalize_rates,
)


def build_enzyme_kinetics(n_states: int, rng: Generator) -> Workload:
    """The time until Michaelis-Menten kinetics have converted all of the substrate.

    Higham (2008), "Modeling and Simulating Chemical Reactions". The volume is scaled at fixed
    concentrations. A state counts the free substrate and the complexes.
    """
    n_enzymes = round((n_states / 2) ** 0.5)
    n_substrates = round(2.5 * n_enzymes)
    free = np.indices((n_substrates + 1, n_enzymes + 1)).sum(axis=0) <= n_substrates
    substrate, complexes = np.argwhere(free).T
    binding = 0.2 / n_enzymes * substrate * (n_enzymes - complexes)
    rates = np.column_stack([binding, 1e-4 * complexes, 0.1 * complexes])
    exit_rates = rates.sum(axis=1)
    holding_times = np.divide(1, exit_rates, out=np.zeros(len(rates)), where=exit_rates > 0)
    successors = find_neighbors(free, [(-1, 1), (1, -1), (0, -1)])
    return Workload(build_transition_matrix(successors, normalize_rates(rates)), holding_times, 1.0)


def build_gene_network(n_states: int, rng: Generator, n_inputs: int = 2) -> Workload:
    """A random Boolean network, in which each step updates one random gene. Gene 0 costs 1 if on.

    Harvey and Bossomaier (1997), "Time Out of Joint: Attractors in Asynchronous Random Boolean
    Networks".
    """
    n_genes = round(np.log2(n_states))
    states = np.arange(2**n_genes)
    successors = np.empty((len(states), n_genes), np.int32)
    for gene in range(n_genes):
        inputs = rng.choice(n_genes, n_inputs, replace=False)
        truth_table = rng.integers(2, size=(2,) * n_inputs)
        expression = truth_table[tuple(states >> inputs[:, None] & 1)]
        successors[:, gene] = states & ~(1 << gene) | expression << gene
    return Workload(build_transition_matrix(successors, 1 / n_genes), -1.0 * (states & 1), 0.99)


EVALUATION: dict[str, Family] = {
    "enzyme-1": build_enzyme_kinetics,
    "gene-network-0.99": build_gene_network,
}
