"""Velocity models, in text and in volumes."""
