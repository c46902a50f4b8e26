"""WPILib's AprilTag detector, as the oracle for Waldo's in tests and benchmarks."""

from dataclasses import dataclass, field

import numpy as np
import robotpy_apriltag

from pipeline.imaging.frame import Frame
from pipeline.targets import CORNER_COLUMNS, Field

MIN_MARGIN = 35


def create_library_detector(decimation, family="36h11"):
    """Return the library's detector on one thread, set up to find distant tags."""
    detector = robotpy_apriltag.AprilTagDetector()
    detector.addFamily(f"tag{family}", 0 if family == "16h5" else 1)
    config = detector.getConfig()
    config.numThreads, config.quadDecimate = 1, decimation
    detector.setConfig(config)
    quad_parameters = detector.getQuadThresholdParameters()
    quad_parameters.minClusterPixels = 5
    detector.setQuadThresholdParameters(quad_parameters)
    return detector


def detect_with_library(detector, pixels):
    """Return (id, corners) pairs, with the top left pixel's centre at (0, 0)."""
    return [
        (tag.getId(), np.reshape(tag.getCorners((0.0,) * 8), (4, 2)) - 0.5)
        for tag in detector.detect(np.ascontiguousarray(pixels))
        if tag.getDecisionMargin() >= MIN_MARGIN
    ]


def detect_with_waldo(detector, pixels):
    return [
        (int(target[Field.TAG_ID]), target[CORNER_COLUMNS].reshape(4, 2))
        for target in detector.detect(Frame.from_pixels(pixels))
    ]


@dataclass
class TagComparison:
    """Counts of the tags that each detector found, and corner errors on those that both found."""

    library_count: int = 0
    cut_count: int = 0
    """The library's tags with a corner outside the image, which are not in `library_count`."""
    waldo_count: int = 0
    common_count: int = 0
    library_errors_px: list = field(default_factory=list)
    waldo_errors_px: list = field(default_factory=list)

    def add_image(self, waldo_detector, library_detector, pixels, true_corners=None):
        waldo_tags = detect_with_waldo(waldo_detector, pixels)
        self.waldo_count += len(waldo_tags)
        for tag_id, library_corners in detect_with_library(library_detector, pixels):
            if np.any((library_corners < 0) | (library_corners + 1 > pixels.shape[::-1])):
                self.cut_count += 1
                continue
            self.library_count += 1
            for waldo_id, corners in waldo_tags:
                if waldo_id == tag_id and np.abs(corners - library_corners).mean() < 8:
                    self.common_count += 1
                    if true_corners:
                        expected = true_corners[tag_id]
                        self.waldo_errors_px.extend(np.hypot(*(corners - expected).T))
                        self.library_errors_px.extend(np.hypot(*(library_corners - expected).T))
