"""Read image files, applying their EXIF orientation and transparency as an image viewer does."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pipeline.errors import BadFrameError, WaldoError
from pipeline.imaging.frame import MAX_PIXELS, Frame, Pixels, check_image_size
from pipeline.system.files import read_bytes

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".avif"),
    *(".tif", ".tiff", ".pgm", ".ppm"),
    # Unsupported, but listed so that a phone's photos raise an error instead of being skipped.
    *(".heic", ".heif"),
}
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "TIFF", "PPM", "GIF")
_MAX_FILE_BYTES = 512_000_000


def is_image(path: Path) -> bool:
    """Return whether `path` has an image suffix and is not hidden, as macOS `._` files are."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def list_images(directory: Path) -> list[Path]:
    """Return a directory's image files in natural order."""
    try:
        paths = [path for path in directory.iterdir() if is_image(path) and path.is_file()]
    except OSError as error:
        raise WaldoError(f"cannot read {directory}: {error.strerror}") from error
    return sort_naturally(paths)


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort by stem in case-insensitive natural order: frame2 before frame10."""
    return natsorted(sorted(paths), key=lambda path: path.stem, alg=ns.IGNORECASE)


def read_image(path: Path) -> Frame:
    """Read an image. An upright JPEG keeps its bytes, and is decoded on demand."""
    data = read_bytes(path, _MAX_FILE_BYTES)
    try:
        # Pillow warns of a large image, which is checked below, and of malformed EXIF data.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
            check_image_size(*image.size)
            if _is_upright_jpeg(image):
                try:
                    return Frame.from_jpeg(data)
                except BadFrameError:
                    pass  # Pillow also reads the rare chroma subsamplings that simplejpeg rejects.
            return Frame.from_pixels(_convert_to_pixels(ImageOps.exif_transpose(image)))
    except Image.DecompressionBombError as error:
        raise BadFrameError(
            f"{path} is above the limit of {MAX_PIXELS // 10**6} megapixels"
        ) from error
    except UnidentifiedImageError as error:
        raise BadFrameError(f"{path} is not a readable image; save it as JPEG or PNG") from error
    except (BadFrameError, OSError, ValueError, SyntaxError) as error:
        raise BadFrameError(f"{path}: {error}") from error


def _is_upright_jpeg(image: Image.Image) -> bool:
    """Return whether `image` is a grayscale or RGB JPEG that needs no EXIF transform."""
    return (
        image.format in ("JPEG", "MPO")
        and image.mode in ("L", "RGB")
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    )


def _convert_to_pixels(image: Image.Image) -> Pixels:
    """Return uint8 pixels: (height, width) for grayscale, otherwise (height, width, 3) RGB."""
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grayscale instead of scaling it.
        return np.asarray(np.clip(np.asarray(image), 0, 65535) >> 8, np.uint8)
    if image.has_transparency_data:
        # Transparent pixels have arbitrary colours, so composite onto a white background.
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.array(image.convert("L" if image.mode in ("1", "L") else "RGB"))
