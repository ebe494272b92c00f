"""Compressible flow in two dimensions, by CloverLeaf's staggered Lagrange-remap scheme."""

from ._gas import IdealGas
from ._run import Result, run, step
from ._scheme import Scheme
from ._state import State, Summary, initial_state, summarize
