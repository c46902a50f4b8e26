"""Installer tests that need root and a disposable Debian container. CI does not run them."""
