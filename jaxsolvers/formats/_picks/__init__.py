"""Picks, stations and events: a module for each program's format, and the checks of what they hold."""

from ._picks import GEOGRAPHIC, MOST_PICKS, Picks

__all__ = ["GEOGRAPHIC", "MOST_PICKS", "Picks"]
