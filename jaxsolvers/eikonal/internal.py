"""What the other packages of jaxsolvers may use beside the public names. None of it is promised to users."""

from ._picks import picked_times, suits_picked_times

__all__ = ["picked_times", "suits_picked_times"]
