"""Evaluate one model whose rows are spread over MPI ranks, with PETSc."""
