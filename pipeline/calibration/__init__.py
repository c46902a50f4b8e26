"""Fitting a camera's lens and its mount."""
