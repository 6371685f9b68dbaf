"""Models as tables: a line for each transition or sample, or a square matrix."""
