"""Inner solvers, which compute the corrections of iterative refinement."""
