"""Graphs that are derived from a CSR matrix."""

import numpy as np
import scipy.sparse as sp


def transpose_pattern(matrix: sp.csr_array) -> sp.csr_array:
    """Return the sparsity pattern of the transpose, as a boolean matrix."""
    pattern = np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr
    return sp.csr_array(pattern, shape=matrix.shape).T.tocsr()


def merge_row_groups(matrix: sp.csr_array, group_indptr: np.ndarray | slice) -> sp.csr_array:
    """Return a matrix whose row g sums the rows `group_indptr[g]` to `group_indptr[g + 1]`."""
    indptr = matrix.indptr[group_indptr]
    shape = len(indptr) - 1, matrix.shape[1]
    merged = sp.csr_array((matrix.data, matrix.indices, indptr), shape=shape, copy=True)
    merged.sum_duplicates()
    return merged
