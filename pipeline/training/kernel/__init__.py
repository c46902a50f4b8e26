"""Training of a single 3x3 kernel."""
