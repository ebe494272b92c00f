"""The frame that moves with a spiral, and the integrals that fix its motion."""
