"""Indexed copies along the first axis, with one rule for repeats and no silent out-of-range access."""

from ._copies import gather, scatter_add, scatter_set

__all__ = ["gather", "scatter_add", "scatter_set"]
