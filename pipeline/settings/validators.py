"""Validation of a range setting, such as `value = [40, 255]`."""

from pydantic import AfterValidator


def make_range_validator(minimum: float, maximum: float, *, wraps: bool = False) -> AfterValidator:
    """Validate a `tuple[float, ...]` as [from, to]. `wraps` allows from > to, as for a hue."""

    def check_range(bounds: tuple[float, ...]) -> tuple[float, ...]:
        received = ", ".join(f"{bound:g}" for bound in bounds[:8])
        if len(bounds) != 2 or not all(minimum <= bound <= maximum for bound in bounds):
            raise ValueError(
                f"should be [from, to], each {minimum:g} to {maximum:g} (got [{received}])"
            )
        if bounds[0] > bounds[1] and not wraps:
            raise ValueError(f"should have the lower number first (got [{received}])")
        return bounds

    return AfterValidator(check_range)
