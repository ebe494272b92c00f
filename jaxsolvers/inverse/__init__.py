"""The parts of an inversion that know no physics: an optimiser loop, priors and robust misfits."""

from ._minimize import Fit, minimize
from ._misfits import cauchy, pseudo_huber
from ._priors import GaussianPrior, bounded

__all__ = ["Fit", "GaussianPrior", "bounded", "cauchy", "minimize", "pseudo_huber"]
