"""Exception types for errors that a user can fix. Any other exception is a bug."""


class WaldoError(Exception):
    """Invalid input or usage. The message is one line with the cause and, if known, the fix."""


class BadFrameError(WaldoError):
    """One frame cannot be decoded. A live camera drops it and continues."""


def format_error_line(message: str) -> str:
    """Format for a terminal. A file's name or contents may contain escape sequences."""
    return "waldo: " + "".join(letter if letter.isprintable() else " " for letter in message)
