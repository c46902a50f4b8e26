"""`[field]`: the AprilTag layout that the robot's pose is solved in."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from pipeline.settings.base import FilePath, Settings, suggest_choice

BUILT_IN_LAYOUTS = {
    "2022-rapid-react": "k2022RapidReact",
    "2023-charged-up": "k2023ChargedUp",
    "2024-crescendo": "k2024Crescendo",
    "2025-reefscape-welded": "k2025ReefscapeWelded",
    "2025-reefscape-andymark": "k2025ReefscapeAndyMark",
    "2026-rebuilt-welded": "k2026RebuiltWelded",
    "2026-rebuilt-andymark": "k2026RebuiltAndyMark",
}
"""The member of WPILib's `AprilTagField` for each layout name."""


def _normalize_layout(layout: str) -> str:
    """Return a file's path unchanged, or the documented spelling of a built-in name."""
    if PurePosixPath(layout).suffix:
        return layout
    letters = "".join(filter(str.isalnum, layout.lower())).removeprefix("k")
    for name in BUILT_IN_LAYOUTS:
        if name.replace("-", "") == letters:
            return name
    # The closest name would be a guess between two fields that differ by centimetres.
    same_season = [name for name in BUILT_IN_LAYOUTS if name[:4] == letters[:4]]
    hint = f"choose from {', '.join(same_season)}" if same_season else None
    hint = hint or suggest_choice(layout, BUILT_IN_LAYOUTS)
    raise ValueError(f"{layout[:40]!r} is not a built-in layout or a .json file; {hint}")


class FieldSettings(Settings):
    """The field's AprilTags. A pose also needs the camera's `calibration` and `mount`."""

    layout: Annotated[FilePath, AfterValidator(_normalize_layout)] | None = None
    """A built-in layout, such as "2026-rebuilt-welded" or "2026-rebuilt-andymark", or a WPILib
    layout file. There is no default, because another field's layout gives a wrong pose."""
    tag_size_m: Annotated[float, Field(ge=0.005, le=5)] | None = None
    """The side of a tag's black square. By default 0.1651, or 0.1524 for the 16h5 family."""

    @property
    def layout_path(self) -> str | None:
        """The value of `layout`, if it names a file."""
        return None if self.layout in BUILT_IN_LAYOUTS else self.layout

    def get_tag_size_m(self, family: str = "36h11") -> float:
        """Return `tag_size_m`, or the size at which FRC prints tags of `family`."""
        return self.tag_size_m or (0.1524 if family == "16h5" else 0.1651)
