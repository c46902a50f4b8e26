"""The version of this installation."""

from functools import cache


@cache
def get_waldo_version() -> str:
    """Return the installed distribution's version, such as `0.2.0`."""
    from importlib.metadata import version  # Imported here, to keep it out of the startup time.

    return version("waldo-vision")
