"""Equivalent systems that are cheaper to solve, each with a wrapper for their solver."""
