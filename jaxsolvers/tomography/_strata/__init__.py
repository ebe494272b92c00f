"""An Earth with sharp interfaces, or water: its geometry, its start, and the rock that each wave passes."""
