"""Kinds of parameter. Each is an `Unknown`, which has a prior and makes a change to the Earth."""
