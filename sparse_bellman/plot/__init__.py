"""Heat maps of values, and plots of error bounds against time. Needs the `plot` extra."""

from sparse_bellman.plot.convergence import plot_convergence
from sparse_bellman.plot.values import plot_values
from sparse_bellman.plot.variables import plot_over_variables

__all__ = ["plot_convergence", "plot_over_variables", "plot_values"]
