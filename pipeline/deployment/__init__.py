"""Offline bundles, installation over SSH, and diagnostics for a coprocessor."""
