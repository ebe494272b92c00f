"""What a fit shows: its resolution, its summary and the doubts about it."""
