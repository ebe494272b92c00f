"""The user's rock, faces and wells, and their two-point flux approximation."""
