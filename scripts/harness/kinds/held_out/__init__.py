"""The held-out kinds: published models that were chosen without solving them.

Do not tune the solver on them or change a builder after timing it; `get_kinds` omits them.
"""

from harness.kinds.held_out import biochemistry, economics, learning, operations, systems
from sparse_bellman.bench.families import Family

EVALUATION: dict[str, Family] = (
    learning.EVALUATION
    | operations.EVALUATION
    | economics.EVALUATION
    | systems.EVALUATION
    | biochemistry.EVALUATION
)
