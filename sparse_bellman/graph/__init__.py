"""Graph algorithms on the sparsity pattern of a CSR matrix. Every stored entry is an edge."""
