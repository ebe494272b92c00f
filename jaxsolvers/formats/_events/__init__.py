"""Catalogues of events, with their shifts and errors: an inversion's own, QuakeML, and hypoDD's."""
