"""Powers and exponentials of substochastic matrices, applied to a vector, with error bounds."""
