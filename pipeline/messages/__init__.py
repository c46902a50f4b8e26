"""Immutable values that are passed between packages."""
