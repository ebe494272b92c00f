"""The parts of an inversion that know no physics: optimisers, priors, robust misfits and posterior spread."""

from ._linearised import gauss_newton, posterior_samples
from ._minimize import Fit, minimize
from ._misfits import cauchy, pseudo_huber
from ._priors import GaussianPrior, StaggeredPrior, bounded

__all__ = [
    "Fit",
    "GaussianPrior",
    "StaggeredPrior",
    "bounded",
    "cauchy",
    "gauss_newton",
    "minimize",
    "posterior_samples",
    "pseudo_huber",
]
