"""Implicit steps in time, equal or adaptive, and the events at which they stop."""
