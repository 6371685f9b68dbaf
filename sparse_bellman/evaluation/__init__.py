"""Policy evaluation: the linear system of a reward process, and the results of all queries."""
