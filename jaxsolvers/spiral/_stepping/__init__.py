"""Explicit steps in time, their stimuli and their stability."""
