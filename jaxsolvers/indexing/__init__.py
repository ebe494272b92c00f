"""Indexed copies along the first axis, and ghost exchange between devices.

Repeated indices follow one rule on every backend, and no access out of range passes silently.
"""

from ._copies import gather, scatter_add, scatter_set
from ._partition import Partition
from ._plan import ScatterPlan

__all__ = ["Partition", "ScatterPlan", "gather", "scatter_add", "scatter_set"]
