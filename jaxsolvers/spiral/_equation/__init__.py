"""The medium, and the reaction-diffusion equations on its nodes."""
