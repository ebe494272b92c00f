"""Reflections, refractions, head waves and conversions, as chains of first arrivals in layers."""
