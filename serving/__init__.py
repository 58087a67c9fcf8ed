"""The two-stage scorer."""
