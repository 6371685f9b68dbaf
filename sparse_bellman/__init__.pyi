# The public API. __init__.py reads these imports, and performs each on first use.

from .analysis import advantages as advantages
from .analysis import compare_policies as compare_policies
from .analysis import compute_absorption_probabilities as compute_absorption_probabilities
from .analysis import compute_hitting_times as compute_hitting_times
from .analysis import compute_state_distribution as compute_state_distribution
from .analysis import compute_stationary_distribution as compute_stationary_distribution
from .analysis import evaluate_average_reward as evaluate_average_reward
from .analysis import finite_horizon as finite_horizon
from .analysis import occupancy as occupancy
from .analysis import optimize_average_reward as optimize_average_reward
from .analysis import reach_probability as reach_probability
from .analysis import return_variance as return_variance
from .analysis import reward_until as reward_until
from .backends.cpu.threads import get_threads as get_threads
from .backends.cpu.threads import set_threads as set_threads
from .control.optimize import optimize as optimize
from .errors import ModelError as ModelError
from .errors import NotConverged as NotConverged
from .evaluation.evaluate import Solver as Solver
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.evaluate import iterates as iterates
from .evaluation.methods import GMRES as GMRES
from .evaluation.methods import ILU as ILU
from .evaluation.methods import Auto as Auto
from .evaluation.methods import Direct as Direct
from .evaluation.methods import GaussSeidel as GaussSeidel
from .evaluation.methods import Jacobi as Jacobi
from .evaluation.methods import Multilevel as Multilevel
from .evaluation.results import Result as Result
from .formats import load as load
from .formats import save as save
from .linalg.monitor import Checkpoint as Checkpoint
from .models.mdp import MDP as MDP
from .models.process import RewardProcess as RewardProcess
from .simulation.episodes import simulate_episodes as simulate_episodes
from .worlds import GridWorld as GridWorld

__version__: str
