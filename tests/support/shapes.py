"""Synthetic frames with discs, bars and tags at known sub-pixel positions."""

import cv2
import numpy as np
import simplejpeg

from pipeline.detectors import get_detector_class, parse_pipeline
from pipeline.imaging.frame import Frame
from pipeline.targets import Field


def make_detector(name, model_bytes=None, **settings):
    return get_detector_class(name)(
        parse_pipeline({"name": name, "detector": name, **settings}), model_bytes
    )


class Canvas:
    """A floating-point image. Shapes are anti-aliased, and pixel centres are integers."""

    def __init__(self, width=1280, height=800, background=60):
        self.pixels = np.zeros((height, width, *np.shape(background))) + background

    def draw_disc(self, x, y, diameter, value=200):
        return self._blend_shape(
            x, y, diameter, value, lambda dx, dy: diameter / 2 - np.hypot(dx, dy)
        )

    def draw_bar(self, x, y, width, length, tilt_deg=0.0, value=200):
        """Draw a bar, rotated clockwise from vertical by `tilt_deg`."""
        cos, sin = np.cos(np.radians(tilt_deg)), np.sin(np.radians(tilt_deg))

        def compute_signed_distance(dx, dy):
            across, along = dx * cos + dy * sin, dy * cos - dx * sin
            return np.minimum(width / 2 - abs(across), length / 2 - abs(along))

        return self._blend_shape(x, y, width + length, value, compute_signed_distance)

    def draw_tag(self, tag_id, left, top, cell_px):
        """Draw a 36h11 AprilTag. Its black square is 8 cells wide."""
        dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
        cells = np.rot90(dictionary.generateImageMarker(tag_id, 8), 2)  # OpenCV's are upside down.
        side = 8 * cell_px
        self.pixels[top : top + side, left : left + side] = cells.repeat(cell_px, 0).repeat(
            cell_px, 1
        )
        return self

    def to_frame(self, noise=0.0, light_falloff=0.0, seed=0, quality=85):
        """Encode as a camera's JPEG, or as raw pixels if `quality` is None.

        `noise` is a standard deviation. Brightness decreases by the fraction `light_falloff` from
        the top left corner to the bottom right.
        """
        height, width = self.pixels.shape[:2]
        rng = np.random.default_rng(seed)
        illumination = 1 - light_falloff * np.add.outer(
            np.linspace(0, 0.3, height), np.linspace(0, 0.7, width)
        )
        pixels = self.pixels.reshape(height, width, -1) * illumination[:, :, None]
        if noise:
            pixels += noise * rng.standard_normal(pixels.shape, np.float32)
        pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
        if quality is None:
            return Frame.from_pixels(pixels.reshape(self.pixels.shape))
        colorspace = "GRAY" if pixels.shape[2] == 1 else "RGB"
        return Frame.from_jpeg(simplejpeg.encode_jpeg(pixels, quality, colorspace, "422"))

    def _blend_shape(self, x, y, size, value, compute_signed_distance):
        left, top = (max(0, int(centre - size / 2) - 2) for centre in (x, y))
        patch = self.pixels[top : int(y + size / 2) + 3, left : int(x + size / 2) + 3]
        rows, columns = np.ogrid[top : top + patch.shape[0], left : left + patch.shape[1]]
        coverage = np.clip(compute_signed_distance(columns - x, rows - y) + 0.5, 0, 1)
        patch += (coverage[:, :, None] if patch.ndim == 3 else coverage) * (np.array(value) - patch)
        return self


def scatter_discs(rng, diameters, width=1280, height=800):
    """Return a random (x, y, diameter) for as many `diameters` as fit without touching."""
    discs = []
    for diameter in sorted(diameters, reverse=True):
        for _ in range(50):
            margin = 0.6 * diameter + 8
            x, y = rng.uniform(margin, (width - margin, height - margin))
            if all(
                np.hypot(x - other_x, y - other_y) > 0.6 * (diameter + other_diameter) + 12
                for other_x, other_y, other_diameter in discs
            ):
                discs.append((x, y, diameter))
                break
    return discs


def find_nearest_target(targets, x, y):
    return targets[np.argmin(np.hypot(targets[:, Field.X] - x, targets[:, Field.Y] - y))]
