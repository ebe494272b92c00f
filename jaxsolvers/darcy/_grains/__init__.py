"""The coupling of the pore fluid to the grains of a particle code."""
