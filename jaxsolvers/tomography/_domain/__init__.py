"""Where an inversion takes place: its surface, its grid, its defaults and its starting model."""
