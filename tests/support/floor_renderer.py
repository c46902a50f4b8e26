"""A ray-traced floor with shaded balls and clutter. It shares no geometry with the product."""

from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from pipeline.imaging.frame import Frame

BALL_SIZE_M = 0.15
BALL_RADIUS_M = BALL_SIZE_M / 2
YELLOW = (235, 205, 35)
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class PinholeCamera:
    width: int = 1280
    height: int = 800
    fov_deg: float = 70
    x_m: float = 0.3
    y_m: float = 0.0
    z_m: float = 0.6
    pitch_up_deg: float = -15
    yaw_deg: float = 0.0

    @property
    def focal_px(self):
        return self.width / 2 / np.tan(np.radians(self.fov_deg) / 2)

    @property
    def origin(self):
        return np.array([self.x_m, self.y_m, self.z_m])

    @property
    def axes(self):
        """The image's right, down and forward directions, as rows in the robot frame."""
        pitch, yaw = np.radians([self.pitch_up_deg, self.yaw_deg])
        forward = np.array(
            [np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)]
        )
        right = np.array([np.sin(yaw), -np.cos(yaw), 0])
        return np.array([right, np.cross(forward, right), forward])

    def get_settings(self):
        """Return the keys of `[[camera]]` that describe this camera."""
        keys = ("x_m", "y_m", "z_m", "pitch_up_deg", "yaw_deg")
        return {"fov_deg": self.fov_deg, "mount": {key: getattr(self, key) for key in keys}}

    def project_points(self, points_m):
        """Return (..., 2) pixels and (...) depths of (..., 3) points in the robot frame."""
        local = (np.asarray(points_m, float) - self.origin) @ self.axes.T
        centre = (np.array([self.width, self.height]) - 1) / 2
        return centre + self.focal_px * local[..., :2] / local[..., 2:], local[..., 2]

    def is_ball_in_view(self, x_m, y_m):
        pixel, depth_m = self.project_points([x_m, y_m, BALL_RADIUS_M])
        margin_px = 1.3 * self.focal_px * BALL_RADIUS_M / depth_m
        limits = np.array([self.width, self.height]) - margin_px
        return bool(depth_m > 0.1 and (pixel > margin_px).all() and (pixel < limits).all())


class FloorScene:
    """Draw clutter first, then call `draw_balls` once."""

    def __init__(self, camera, rng, floor=(75, 75, 78), texture=6.0):
        self.camera, self.rng = camera, rng
        size = camera.width, camera.height
        shading = np.zeros(size[::-1], np.float32)
        for cell_px in (3, 12, 200):
            noise = rng.standard_normal(
                (size[1] // cell_px + 2, size[0] // cell_px + 2), np.float32
            )
            shading += cv2.resize(noise, size) * np.float32(texture / 100)
        self.pixels = cv2.merge([cv2.convertScaleAbs(1 + shading, alpha=value) for value in floor])
        self._bare_floor = self.pixels.copy()
        self.discs = np.empty((0, 4))
        """Per ball: x, y and diameter in pixels, and the fraction that is visible."""

    def draw_polygon(self, points_m, color):
        pixels, depths_m = self.camera.project_points(points_m)
        if (depths_m > 0.05).all():
            vertices = np.rint(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.fillPoly(self.pixels, [vertices], color, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_panel(self, texture, x_m, y_m, bottom_m, width_m, height_m):
        """Draw an upright rectangle that faces the robot, centred on `y_m`."""
        left_m, right_m, top_m = y_m + width_m / 2, y_m - width_m / 2, bottom_m + height_m
        corners = [(left_m, top_m), (right_m, top_m), (right_m, bottom_m), (left_m, bottom_m)]
        pixels, depths_m = self.camera.project_points([(x_m, *corner) for corner in corners])
        if (depths_m < 0.1).any():
            return
        width, height = np.clip(np.ptp(pixels, axis=0), 2, 2000).astype(int)
        texture = cv2.resize(texture, (width, height), interpolation=cv2.INTER_AREA)
        source = np.float32([(0, 0), (width, 0), (width, height), (0, height)]) - 0.5
        warp = cv2.getPerspectiveTransform(source, pixels.astype(np.float32))
        size = self.camera.width, self.camera.height
        cv2.warpPerspective(texture, warp, size, self.pixels, borderMode=cv2.BORDER_TRANSPARENT)

    def draw_clutter(self, backdrop=None, min_x_m=1.5):
        """Draw a far wall, tape, cable coils, tags, bumpers with digits, and lamps."""
        rng = self.rng
        if backdrop is None:
            backdrop = rng.integers(20, 200, (6, 40, 1), np.uint8).repeat(3, 2)
        self.draw_panel(backdrop, 12, 0, 0, 20, 6)
        for color in ((230, 230, 230), (200, 40, 40), (40, 70, 200)):
            start, end = rng.uniform((0.8, -3), (8, 3), (2, 2))
            normal = (end - start)[::-1] * (0.025, -0.025) / np.hypot(*(end - start))
            corners = [start - normal, start + normal, end + normal, end - normal]
            self.draw_polygon(np.pad(corners, ((0, 0), (0, 1))), color)
        self._bare_floor = self.pixels.copy()  # Balls may lie on tape, and before the wall.
        for x_m in np.sort(rng.uniform(min_x_m, max(9, min_x_m + 1), 6))[::-1]:
            y_m = rng.uniform(-0.55, 0.55) * x_m
            rng.choice([self.draw_bumper, self.draw_tag, self.draw_coil])(x_m, y_m)
        for _ in range(3):
            x, y = rng.uniform(0, (self.camera.width, 0.15 * self.camera.height))
            self.draw_lamp(x, y, rng.uniform(0.004, 0.03) * self.camera.width)

    def draw_bumper(self, x_m, y_m):
        color = [(190, 30, 30), (30, 50, 180), (25, 25, 25)][self.rng.integers(3)]
        texture = np.full((64, 400, 3), color, np.uint8)
        digits = "".join(self.rng.choice(list("0123456789008896"), 4))
        font, thickness = int(self.rng.choice([0, 2, 3])), int(self.rng.integers(4, 10))
        cv2.putText(texture, digits, (110, 54), font, 2.1, (240, 240, 240), thickness, cv2.LINE_AA)
        self.draw_panel(texture, x_m, y_m, 0.03, 0.85, 0.135)

    def draw_tag(self, x_m, y_m):
        dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
        cells = dictionary.generateImageMarker(int(self.rng.integers(30)), 8)
        cells = np.pad(cells, 1, constant_values=255).clip(25, 230).repeat(8, 0).repeat(8, 1)
        bottom_m = self.rng.uniform(0, 0.6)
        self.draw_panel(cv2.merge([cells] * 3), x_m, y_m, bottom_m, 0.206, 0.206)

    def draw_coil(self, x_m, y_m):
        """Draw an upright ring of a ball's size and colour."""
        pixel, depth_m = self.camera.project_points([x_m, y_m, BALL_RADIUS_M])
        radius_px = self.camera.focal_px * BALL_RADIUS_M / max(depth_m, 0.2)
        thickness = max(1, round(radius_px * self.rng.uniform(0.12, 0.35)))
        centre = np.rint(pixel).astype(int).tolist()
        cv2.circle(self.pixels, centre, round(radius_px), YELLOW, thickness, cv2.LINE_AA)

    def draw_lamp(self, x, y, radius_px):
        """Draw an overexposed disc with a halo."""
        window, columns, rows = self._get_window(x, y, 4 * radius_px)
        distance = np.hypot(columns - x, (rows - y) * self.rng.uniform(1, 1.4)) / radius_px
        glow = 255 / np.maximum(distance, 0.5) ** self.rng.uniform(2.5, 6)
        self.pixels[window] = np.minimum(self.pixels[window] + glow[..., None], 255)

    def is_floor_clear(self, x_m, y_m):
        """Return whether a ball at this position would overlap no clutter in the image."""
        (x, y), depth_m = self.camera.project_points([x_m, y_m, BALL_RADIUS_M])
        window, _, _ = self._get_window(x, y, self.camera.focal_px * BALL_RADIUS_M / depth_m)
        return (self.pixels[window] == self._bare_floor[window]).all()

    def draw_balls(self, centres_m, color=YELLOW, ambient=0.45, light=(-0.4, 0.1, 0.9), gloss=0.0):
        """Draw Lambertian spheres at (x, y) on the floor, or at (x, y, z), with soft shadows.

        `gloss` is the opacity of each ball's reflection in the floor.
        """
        centres = np.array([(*centre, BALL_RADIUS_M)[:3] for centre in centres_m]).reshape(-1, 3)
        light = np.array(light) / np.linalg.norm(light)
        order = np.argsort(-np.linalg.norm(centres - self.camera.origin, axis=1))
        owners = np.full(self.pixels.shape[:2], -1, np.int16)
        self.discs = np.zeros((len(centres), 4))
        for index in order:
            self._draw_shadow(centres[index])
            if gloss:
                mirror = np.array([1, 1, -1])
                self._draw_sphere(centres[index] * mirror, color, ambient, light * mirror, gloss)
        areas = np.ones(len(centres))
        for index in order:
            tint = np.array(color) * self.rng.uniform(0.94, 1.04)
            if drawn := self._draw_sphere(centres[index], tint, ambient, light, 1.0):
                window, coverage, self.discs[index, :3] = drawn
                owners[window][coverage > 0.5] = index
                areas[index] = np.pi * self.discs[index, 2] ** 2 / 4
        self.discs[:, 3] = np.bincount(owners[owners >= 0], minlength=len(centres)) / areas
        return self

    def to_frame(self, gray=False, noise=3.0, blur_px=0.6, capture_time_us=0):
        """Blur, add noise, and encode as a USB camera would."""
        pixels = cv2.GaussianBlur(self.pixels, (0, 0), blur_px)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if gray else pixels
        amplitude = round(noise * 3**0.5)
        offsets = self.rng.integers(-amplitude, amplitude + 1, pixels.shape, np.int16)
        pixels = np.atleast_3d((pixels + offsets).clip(0, 255).astype(np.uint8))
        jpeg = simplejpeg.encode_jpeg(pixels, 80, "GRAY" if gray else "RGB", "422")
        return Frame.from_jpeg(jpeg, capture_time_us)

    def _get_window(self, x, y, radius_px):
        left, right = np.clip([x - radius_px, x + radius_px + 2], 0, self.camera.width).astype(int)
        top, bottom = np.clip([y - radius_px, y + radius_px + 2], 0, self.camera.height).astype(int)
        rows, columns = np.ogrid[top:bottom, left:right]
        return np.s_[top:bottom, left:right], columns, rows

    def _cast_rays(self, centre, radius_m):
        """Return a window around a sphere, and its pixels' unit rays. None behind the camera."""
        camera = self.camera
        (x, y), depth_m = camera.project_points(centre)
        if depth_m < 0.15:
            return None
        window, columns, rows = self._get_window(x, y, 1.6 * camera.focal_px * radius_m / depth_m)
        right, down = columns - (camera.width - 1) / 2, rows - (camera.height - 1) / 2
        rays = np.stack(np.broadcast_arrays(right, down, camera.focal_px), -1) @ camera.axes
        return window, rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    def _draw_shadow(self, centre):
        if centre[2] < BALL_SIZE_M and (cast := self._cast_rays((*centre[:2], 0), BALL_RADIUS_M)):
            window, rays = cast
            scale = self.camera.z_m / np.maximum(-rays[..., 2:], 1e-6)
            offsets = self.camera.origin[:2] + scale * rays[..., :2] - centre[:2]
            darkness = 0.55 * np.exp(-(offsets**2).sum(-1) / BALL_RADIUS_M**2)
            self.pixels[window] = self.pixels[window] * (1 - darkness[..., None]) + 0.5

    def _draw_sphere(self, centre, color, ambient, light, opacity):
        if not (cast := self._cast_rays(centre, BALL_RADIUS_M)):
            return None
        window, rays = cast
        pixel, depth_m = self.camera.project_points(centre)
        offset, pixels_per_m = centre - self.camera.origin, self.camera.focal_px / depth_m
        along = rays @ offset
        miss_m = np.sqrt(np.maximum(offset @ offset - along**2, 0))
        coverage = np.clip((BALL_RADIUS_M - miss_m) * pixels_per_m + 0.5, 0, 1)
        hit = along - np.sqrt(np.maximum(BALL_RADIUS_M**2 - miss_m**2, 0))
        normals = (rays * hit[..., None] - offset) / BALL_RADIUS_M
        brightness = ambient + (1 - ambient) * np.clip(normals @ light, 0, 1)
        shaded = np.minimum(brightness[..., None] * color, 255)
        alpha = opacity * coverage[..., None]
        self.pixels[window] = self.pixels[window] * (1 - alpha) + shaded * alpha + 0.5
        elongation = np.linalg.norm(offset) / depth_m
        return window, coverage, (*pixel, BALL_SIZE_M * pixels_per_m * (1 + elongation) / 2)


def make_pile(rng, count, near_x_m, y_m=0.0, spacing_m=0.16, aspect=1.0):
    """Return (count, 2) jittered, hexagonally packed centres, `aspect` times as wide as deep."""
    rows, columns = np.mgrid[-15:16, -15:16].reshape(2, -1)
    points = np.column_stack([rows * 0.866, columns + rows % 2 / 2]) * spacing_m
    angle = rng.uniform(0, np.pi)
    points = points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    distances = np.hypot(points[:, 0] * aspect, points[:, 1]) * rng.uniform(0.9, 1.1, len(points))
    points = points[np.argsort(distances)[:count]]
    points += rng.uniform(-0.5, 0.5, points.shape) * (spacing_m - BALL_SIZE_M)
    return points + np.array([near_x_m - points[:, 0].min(), y_m])


def scatter_balls(rng, camera, distances_m):
    """Return a centre at each distance from the camera, if one is in view and occludes no other."""
    centres, discs = [], []
    for distance_m in sorted(distances_m):
        for _ in range(30):
            bearing = np.radians(camera.yaw_deg + rng.uniform(-0.5, 0.5) * camera.fov_deg)
            centre = camera.origin[:2] + distance_m * np.array([np.cos(bearing), np.sin(bearing)])
            pixel, depth_m = camera.project_points([*centre, BALL_RADIUS_M])
            radius_px = camera.focal_px * BALL_RADIUS_M / depth_m
            if camera.is_ball_in_view(*centre) and all(
                np.hypot(*(pixel - other)) > 1.5 * (radius_px + other_radius_px)
                for other, other_radius_px in discs
            ):
                centres.append(centre)
                discs.append((pixel, radius_px))
                break
    return np.reshape(centres, (-1, 2))
