"""Immutable settings schemas. Field docstrings generate the web forms and docs/config.md."""
