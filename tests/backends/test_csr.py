"""The threaded CSR operations, against SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp

from sparse_bellman.backends.cpu import csr


@pytest.mark.parametrize("shape", [(300, 300), (40, 700), (700, 2)])
def test_row_selection(shape, force_large_model_paths):
    matrix = sp.random_array(shape, density=0.05, format="csr", rng=0)
    rows = np.random.default_rng(0).integers(shape[0], size=50, dtype=np.int32)
    assert (csr.select_rows(matrix, rows) != matrix[rows]).nnz == 0


@pytest.mark.parametrize("shape", [(300, 300), (40, 700), (700, 2)])
def test_transposition(shape, force_large_model_paths):
    matrix = sp.random_array(shape, density=0.05, format="csr", rng=0)
    transpose = csr.transpose_csr(matrix)
    assert transpose.has_sorted_indices and np.array_equal(transpose.toarray(), matrix.toarray().T)


def test_symmetric_permutation(force_large_model_paths):
    matrix = sp.random_array((300, 300), density=0.05, format="csr", rng=0)
    order = np.random.default_rng(0).permutation(300).astype(np.uint32)
    assert np.array_equal(
        csr.permute_csr(matrix, order)[0].toarray(), matrix[order][:, order].toarray()
    )


def test_threads_get_equal_work(force_large_model_paths):
    matrix = sp.csr_array(np.outer(np.arange(300) < 90, np.ones(300)))
    assert [stop for _, stop in csr.partition_matrix(matrix)] == [31, 62, 300]
