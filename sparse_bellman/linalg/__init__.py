"""Solve M-matrix systems with a rigorous error bound. docs/architecture.md is the map."""
