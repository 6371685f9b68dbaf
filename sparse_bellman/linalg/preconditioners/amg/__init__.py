"""Classical algebraic multigrid (Ruge and Stuben 1987) for nonsymmetric M-matrices."""
