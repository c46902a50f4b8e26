"""The `apriltag` detector beside robotpy-apriltag: `python -m benchmarks.apriltag [PART...]`.

The parts are speed, accuracy and wrong-ids. The last takes several minutes.
"""

import sys
from itertools import count

import av
import cv2
import numpy as np
import simplejpeg

from benchmarks.frame import EndToEndPipeline
from benchmarks.timing import DATA_DIRECTORY, decode_gray, measure_mean_ms, print_table
from pipeline.sources.images import is_image
from tests.support.recordings import make_scene_spec
from tests.support.shapes import make_detector
from tests.support.tag_library import TagComparison, create_library_detector, detect_with_waldo
from tests.support.tag_renderer import render_random_scene

RENDERED_TAG_COUNT = 100_000
# The smallest and largest side in pixels, the image size and the number of images.
RENDERED_SETS = (
    (12, 20, (400, 300), 60),
    (20, 40, (640, 400), 40),
    (40, 120, (800, 600), 40),
    (120, 600, (1280, 800), 60),
)


def read_gray_images(pattern: str, step: int = 1) -> list[np.ndarray]:
    paths = sorted(DATA_DIRECTORY.glob(pattern))[::step]
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]


def read_gray_video(path) -> list[np.ndarray]:
    with av.open(path) as video:
        return [frame.to_ndarray(format="gray").copy() for frame in video.decode(video=0)]


def load_backgrounds() -> list[np.ndarray]:
    """Real scenes that have no tags."""
    notes = read_gray_images("note-2024/train/images/*", 50)
    return notes + read_gray_images("cone-cube-2023/train/images/*", 10)


def make_stress_images() -> dict[str, list[np.ndarray]]:
    rng, size = np.random.default_rng(0), (1280, 800)
    backgrounds = [cv2.resize(image, size) for image in load_backgrounds()[:3]]
    crowded = [decode_gray(render_random_scene(rng, image, 45)[0])[..., 0] for image in backgrounds]
    rows, columns = np.ogrid[:800, :1280]
    noise = rng.integers(0, 256, size[::-1], np.uint8)
    return {
        "50 tags": crowded,
        "noise": [noise],
        "chessboard": [
            ((rows // side + columns // side) % 2 * 200 + 20).astype(np.uint8) for side in (12, 40)
        ],
        "dense texture": [
            cv2.normalize(cv2.GaussianBlur(noise, (0, 0), sigma), None, 0, 255, cv2.NORM_MINMAX)
            for sigma in (1.5, 4)
        ],
    }


def benchmark_speed() -> None:
    detector, library = make_detector("apriltag"), create_library_detector(2)
    field_photos = read_gray_images("tags/field-2024/*.jpg")
    images = {
        "field photos": field_photos,
        "duckietown": read_gray_images("tags/duckietown/*.png"),
        "wall, 1080p": read_gray_video(DATA_DIRECTORY / "tags/wall/two-tags.mp4")[::40],
        **make_stress_images(),
    }
    functions = {"waldo": lambda image: detect_with_waldo(detector, image), "": library.detect}
    rows = [(name, *measure_mean_ms(functions, each).values()) for name, each in images.items()]
    jpegs = [
        simplejpeg.encode_jpeg(cv2.resize(cv2.imread(str(path)), (1280, 800)), 80, "BGR", "422")
        for path in sorted(DATA_DIRECTORY.glob("tags/field-2024/*.jpg"))
    ]
    functions = {
        "waldo": EndToEndPipeline(make_scene_spec(detector="apriltag")),
        "library": lambda jpeg: library.detect(decode_gray(jpeg)[..., 0]),
    }
    rows.append(("1280x800 JPEG to published", *measure_mean_ms(functions, jpegs, 2).values()))
    print_table(
        ("input", "Waldo, ms", "library at decimation 2, ms", "ratio"),
        [(*row, row[2] / row[1]) for row in rows],
    )


def generate_rendered_scenes(rng, backgrounds, min_side_px, max_side_px, size):
    for index in count():
        background = cv2.resize(backgrounds[index % len(backgrounds)], size)
        side_px = np.exp(rng.uniform(np.log(min_side_px), np.log(max_side_px)))
        jpeg, corners_by_id = render_random_scene(rng, background, side_px)
        yield decode_gray(jpeg)[..., 0], corners_by_id


def compare_with_library(scenes) -> tuple[object, ...]:
    comparison, detectors = TagComparison(), (make_detector("apriltag"), create_library_detector(1))
    for pixels, corners_by_id in scenes:
        comparison.add_image(*detectors, pixels, corners_by_id)
    errors = [
        "{:.2f}, {:.2f}".format(*np.percentile(errors_px, [50, 95])) if errors_px else ""
        for errors_px in (comparison.waldo_errors_px, comparison.library_errors_px)
    ]
    recall = f"{comparison.common_count / comparison.library_count:.1%}"
    return comparison.library_count, comparison.cut_count, recall, comparison.waldo_count, *errors


def benchmark_accuracy() -> None:
    real_sets = {
        "field photos": read_gray_images("tags/field-2024/*.jpg"),
        "duckietown": read_gray_images("tags/duckietown/*.png"),
        "wall": read_gray_video(DATA_DIRECTORY / "tags/wall/two-tags.mp4"),
    }
    scenes = {name: [(image, None) for image in images] for name, images in real_sets.items()}
    rng, backgrounds = np.random.default_rng(1), load_backgrounds()
    for *parameters, image_count in RENDERED_SETS:
        generator = generate_rendered_scenes(rng, backgrounds, *parameters)
        name = "rendered, {} to {} px".format(*parameters)
        scenes[name] = [next(generator) for _ in range(image_count)]
    print_table(
        ("set", "library", "cut", "found of those", "Waldo", "Waldo's error", "library's error"),
        ((name, *compare_with_library(each)) for name, each in scenes.items()),
    )


def count_wrong_ids() -> None:
    """Count wrong ids on rendered tags, and list the real tags that the library cannot confirm."""
    detector, library = make_detector("apriltag"), create_library_detector(1)
    scenes = generate_rendered_scenes(
        np.random.default_rng(2), load_backgrounds(), 12, 36, (480, 320)
    )
    rendered_count = found_count = wrong_count = 0
    while rendered_count < RENDERED_TAG_COUNT:
        pixels, corners_by_id = next(scenes)
        rendered_count += len(corners_by_id)
        for tag_id, corners in detect_with_waldo(detector, pixels):
            found_count += 1
            wrong_count += np.abs(corners - corners_by_id.get(tag_id, np.inf)).max() > 5
    print(f"{rendered_count} rendered tags: {found_count} found, {wrong_count} wrong")
    for path in sorted(DATA_DIRECTORY.rglob("*")):
        images = read_gray_video(path) if path.suffix == ".mp4" else []
        for pixels in [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)] if is_image(path) else images:
            if tag_ids := {tag_id for tag_id, _ in detect_with_waldo(detector, pixels)}:
                for scale in (1, 2):
                    scaled = cv2.resize(pixels, None, fx=scale, fy=scale)
                    tag_ids -= {tag.getId() for tag in library.detect(scaled)}
                    if not tag_ids:
                        break
                else:
                    print(f"unconfirmed: {path.relative_to(DATA_DIRECTORY)} {sorted(tag_ids)}")


PARTS = {"speed": benchmark_speed, "accuracy": benchmark_accuracy, "wrong-ids": count_wrong_ids}

if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "accuracy"):
        PARTS[part]()
