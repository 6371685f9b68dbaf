"""Every constant on which method selection depends. A wrong one costs time, never accuracy.

`scripts/ablate_solver.py` measures what the rules that use them gain.
"""

from sparse_bellman.linalg.convergence import StagnationCriterion

# Direct methods. Below these sizes, LU takes less time than loading the compiled kernels.
ALWAYS_DENSE_SIZE = 130
MAX_DENSE_SIZE = 1_500
MAX_SMALL_SIZE = 12_000
MAX_SMALL_FLOPS = 3e8
DENSE_FLOPS_PER_SPARSE_FLOP = 40

# GTH elimination beats iteration up to this work and fill for each entry of the matrix.
LOW_FILL_WORK = 40
LOW_FILL_ENTRIES = 3
LOW_FILL_FRONT_SIZE = 48

# The last resorts may take some tens of seconds, and some gigabytes.
FALLBACK_GTH_WORK = 4e9
FALLBACK_GTH_ENTRIES = 2e7
FALLBACK_MULTIPRECISION_WORK = 1e8
FALLBACK_LU_ENTRIES = 2e8

# The graph.
MIN_SYMMETRY_SAMPLE_SIZE = 100
MAX_SYMMETRIC_ASYMMETRY = 1e-9
MAX_NEARLY_SYMMETRIC_ASYMMETRY = 0.01
MAX_DIFFUSIVE_ASYMMETRY = 0.15
MIN_ONE_WAY_ASYMMETRY = 0.7
MIN_DOMINANT_FRACTION = 0.75
MAX_CONVECTIVE_SPREAD = 0.3  # Of the weight off each row's heaviest edge.
MAX_PLANAR_DIMENSION = 2.5
MIN_EXPANDER_DIMENSION = 3.5
MAX_LOW_DEGREE = 6
MAX_SHORT_CYCLE = 6
MAX_SHORTCUT_FRACTION = 0.1
MAX_BIPARTITE_TRIANGLES = 0.05
MIN_SIGNIFICANT_FILL = 0.1
MIN_OFF_BLOCK_WEIGHT = 0.02

# The condition number.
MAX_SMALL_CONDITION = 30  # Too few iterations to repay a reduction or deflation.
MAX_SOR_CONDITION = 120
MAX_FLOAT32_SWEEP_CONDITION = 200  # Over more terms, the rounding of float32 weights adds up.
MIN_AMG_CONDITION = 2_000  # On a flat grid, AMG overtakes ILU about here.
AMG_REFERENCE_DEGREE = 4  # Above it, the set-up grows with the square of the degree.

# The fraction of the dropped fill that modified ILU subtracts from its pivots.
MILU_RELAXATIONS = {False: 0.4, True: 0.95}  # By whether full compensation is stable.

# In sweeps: the cost of one iteration, and of a set-up with a typical solve. A solver is abandoned
# once it is predicted to need more than the next one.
ITERATION_COSTS = {"block Gauss-Seidel": 1, "CG": 3, "MILU": 2, "AMG": 8, "ILUM": 20}
SOLVE_COSTS = {"MILU": 100, "AMG": 350, "ILUM": 1_500, "symmetric Gauss-Seidel": 8_000}
LU_COST_PER_FILL = 200  # For each multiple of the matrix's entries in the factors.
WINDOWS_PER_SOLVE = 7  # So a prediction takes this fraction of the next solver's cost.

# Solvers whose successor has no predictable cost, or that have none.
MAX_LAST_KRYLOV_ITERATIONS = 14_000
REQUESTED_STAGNATION = StagnationCriterion(400, 10_000)
MAX_REMAINING_SWEEPS = 5e7
