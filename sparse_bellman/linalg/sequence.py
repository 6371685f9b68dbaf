"""The fallback sequence of inner solvers for one system."""

import logging
from collections.abc import Iterator
from itertools import chain

from sparse_bellman.graph.deadline import check_deadline
from sparse_bellman.linalg.interfaces import InnerSolver, Method, SolverStage
from sparse_bellman.linalg.system import LinearSystem

log = logging.getLogger("sparse_bellman.solve")


class SolverSequence:
    """Sets up the stages of a method on demand, and holds at most one solver at a time."""

    def __init__(self, system: LinearSystem, method: Method) -> None:
        self._system, self._method = system, method
        self._remaining: Iterator[SolverStage] = method.iter_stages(system)
        self._stage: SolverStage | None = None
        self._solver: InnerSolver | None = None

    def get_current(self) -> tuple[SolverStage, InnerSolver]:
        """The current stage and its solver, which is set up if necessary."""
        if self._stage is not None and self._solver is None:
            self._solver = self._stage.build(self._system)
        if self._stage is None:
            self.advance_stage()
        assert self._stage is not None and self._solver is not None
        return self._stage, self._solver

    def advance_stage(self) -> bool:
        """Set up the next stage that applies. If there is none, stay and return False."""
        if self._stage is not None and self._stage.is_final:
            return False
        try:
            for stage in self._remaining:
                check_deadline()
                self._solver = None  # The next set-up may need its memory.
                if (solver := stage.build(self._system)) is not None:
                    self._stage, self._solver = stage, solver
                    log.info("%s: %s", stage.description.method, stage.description.reason)
                    return True
        except BaseException:  # A generator does not survive an exception, such as Ctrl-C.
            self._remaining, self._stage = self._method.iter_stages(self._system), None
            raise
        return False

    def update_system(self, system: LinearSystem) -> None:
        """Try the current stage first on a similar system, with its plan and its ordering."""
        kept_stages = [] if self._stage is None else [self._stage._replace(is_final=False)]
        self._remaining = chain(kept_stages, self._method.iter_stages(system))
        self._system, self._stage, self._solver = system, None, None
