"""The checks of `waldo doctor`. They report findings and modify nothing."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    """The result of one check. It is a problem if `fix` is set."""

    text: str
    fix: str | None = None
    details: tuple[str, ...] = ()
