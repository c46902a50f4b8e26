"""Parsing of lens calibration files: JSON, OpenCV's and ROS's YAML, and OpenCV's XML."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from pipeline.errors import WaldoError
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.system.files import decode_text, read_bytes

CALIBRATION_SUFFIXES = (".json", ".yml", ".yaml", ".xml")
_MAX_FILE_BYTES = 200_000_000  # PhotonVision's export can embed every calibration image.
_MAX_YAML_OR_XML_LENGTH = 1_000_000
_MAX_YAML_DEPTH = 16
_MAX_YAML_EVENT_COUNT = 100_000  # OpenCV writes about 60,000 numbers in 1 MB.
_MAX_SKEW_RATIO = 1e-3
"""Skew over fx. Ignoring this much changes an angle by less than 0.05 degrees."""

_PHOTONVISION_EXPORT_STEPS = (
    "in PhotonVision's Cameras tab, open the calibrated resolution's details, and export its JSON"
)
_ERRORS_BY_FILE_SIGNATURE = {
    b"SQLite format 3": f"is PhotonVision's database; {_PHOTONVISION_EXPORT_STEPS}",
    b"PK\x03\x04": f"is a zip archive; extract the calibration, or {_PHOTONVISION_EXPORT_STEPS}",
}

# Keys and model names are compared in the form that `_normalize_name` returns.
_MATRIX_KEY = re.compile("camera(intrinsics|matrix)|intrinsics?matrix|mtx")
_DISTORTION_KEY = re.compile("dist(ortion)?(coeff?s?|coefficients)?")
_IMAGE_PREFIX = "(?:image|img|imager|frame|camera|video|calib|calibration)?"
_SIZE_KEY = re.compile(f"{_IMAGE_PREFIX}(?:size|resolution|res|dims?|dimensions)(?:px)?")
_SHAPE_KEY = re.compile(f"{_IMAGE_PREFIX}shape")
_WIDTH_KEY = re.compile(f"{_IMAGE_PREFIX}(?:width|w|resx|resolutionx)(?:px)?")
_HEIGHT_KEY = re.compile(f"{_IMAGE_PREFIX}(?:height|h|resy|resolutiony)(?:px)?")
_OTHER_SIZE_KEY = re.compile(".*(size|resolution|width|height|shape|dimension).*")
_NON_IMAGE_SIZE_KEY = re.compile(
    ".*(board|square|marker|pattern|grid|object|checker|chess|aruco|tag|sensor|aperture|win).*"
)
_LENS_MODEL_KEY = re.compile("(lens|dist|distortion)(model|type)")
_SUPPORTED_MODEL = re.compile(
    "(lensmodel)?(|none|(full)?opencv[458]?|pinhole|rectilinear|standard|plumbbob|radtan"
    "|radialtangential|rational(polynomial)?|brown(conrady)?)"
)
_UNSUPPORTED_MODEL = re.compile(
    "fisheye|equidistant|stereographic|splined|kannala|omnidir|doublesphere|^xi$"
)


def read_calibration(path: Path) -> CameraIntrinsics:
    """Read a calibration file in a format that `parse_calibration` accepts."""
    return parse_calibration(read_bytes(path, _MAX_FILE_BYTES), str(path))


def parse_calibration(data: bytes, source_name: str) -> CameraIntrinsics:
    """Parse a calibration. The contents select the format, and errors start with `source_name`."""
    for signature, reason in _ERRORS_BY_FILE_SIGNATURE.items():
        if data.startswith(signature):
            raise WaldoError(f"{source_name} {reason}")
    text = decode_text(data, source_name).strip()
    try:
        return _convert_document(_parse_document(text))
    except (json.JSONDecodeError, ElementTree.ParseError) as error:
        format_name = "XML" if text.startswith("<") else "JSON"
        raise WaldoError(f"{source_name} is not valid {format_name}: {error}") from error
    except RecursionError as error:
        raise WaldoError(f"{source_name} is nested too deeply") from error
    except (WaldoError, ValueError, TypeError, OverflowError) as error:
        raise WaldoError(f"{source_name} is not a valid calibration: {error}") from error


def _parse_document(text: str) -> Any:
    if text.startswith(("{", "[")):
        return json.loads(text)
    if len(text) > _MAX_YAML_OR_XML_LENGTH:
        raise ValueError("a YAML or XML file is limited to 1 MB; save it without the image points")
    if text.startswith("<"):
        if "<!ENTITY" in text:  # expat lets entities expand a file 100 times.
            raise ValueError("it declares an XML entity; write each value out")
        return _convert_xml_element(ElementTree.fromstring(text))
    return _parse_yaml(text)


def _convert_xml_element(element: ElementTree.Element) -> Any:
    """Return a dict of an element's children, or else its word or list of words."""
    if len(element):
        return {child.tag: _convert_xml_element(child) for child in element}
    words = (element.text or "").replace('"', "").split()
    return words[0] if len(words) == 1 else words


def _parse_yaml(text: str) -> Any:
    """Parse with strings as the only scalars. Tags such as `!!opencv-matrix` are ignored."""
    import yaml

    text = re.sub(r"^%YAML[^\r\n]*", "", text)  # OpenCV 4 writes the invalid directive `%YAML:1.0`.
    try:
        depth = 0
        for index, event in enumerate(yaml.parse(text, yaml.CBaseLoader)):
            if index > _MAX_YAML_EVENT_COUNT:
                raise ValueError(
                    f"it has over {_MAX_YAML_EVENT_COUNT:,} values; remove the image points"
                )
            if isinstance(event, yaml.AliasEvent):  # Nested aliases expand exponentially.
                raise ValueError("it has YAML aliases; write each value out")
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH:
                raise RecursionError
        return yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # libyaml's lookahead can reach its own limit first.
            raise RecursionError from error
        raise ValueError(f"it is not JSON, XML or YAML: {' '.join(str(error).split())}") from error


def _convert_document(document: Any) -> CameraIntrinsics:
    if not isinstance(document, dict):
        raise ValueError("it should be an object with camera_matrix and distortion")
    _check_lens_model(document)
    matrix = _read_array(document, _MATRIX_KEY, "camera_matrix")
    if len(matrix) != 9 or not np.allclose([matrix[3], *matrix[6:]], [0, 0, 0, 1]):
        raise ValueError("the camera matrix should be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    if not abs(matrix[1]) <= _MAX_SKEW_RATIO * abs(matrix[0]):
        raise ValueError(f"its camera matrix has a skew of {matrix[1]:g}; calibrate without skew")
    distortion = _read_array(document, _DISTORTION_KEY, "distortion")
    if len(distortion) not in (4, 5, 8, 12, 14) or any(distortion[8:]):
        raise ValueError(f"it has {len(distortion)} distortion coefficients, not 4, 5 or 8")
    parameters = {"fx": matrix[0], "fy": matrix[4], "cx": matrix[2], "cy": matrix[5]}
    size = _read_image_size(document)
    intrinsics = CameraIntrinsics.parse(
        {**parameters, "distortion": (distortion + [0.0] * 4)[:8], "size": size}
    )
    if size and not (0.1 < intrinsics.cx / size[0] < 0.9 and 0.1 < intrinsics.cy / size[1] < 0.9):
        raise ValueError(
            f"its principal point ({intrinsics.cx:g}, {intrinsics.cy:g}) does not fit its image "
            f"size ({size[0]:g}x{size[1]:g}); give the calibration images' width and height"
        )
    return intrinsics


def _check_lens_model(document: dict[str, Any]) -> None:
    """Raise if any key selects a projection other than OpenCV's standard one."""
    for key, value in document.items():
        name, text = _normalize_name(key), _normalize_name(value if value else "")
        if _LENS_MODEL_KEY.fullmatch(name):
            is_supported = bool(_SUPPORTED_MODEL.fullmatch(text))
        elif _UNSUPPORTED_MODEL.search(name):  # A flag, such as OpenCV's `fisheye_model: 1`.
            is_supported = text in ("", "0", "00", "false", "no")
        else:  # `model` may also be the camera's product name.
            is_model_key = name.endswith(("model", "type", "projection"))
            is_supported = not (is_model_key and _UNSUPPORTED_MODEL.search(text))
        if not is_supported:
            raise ValueError(
                f"its lens model ({key:.40} = {value!s:.40}) is not supported; "
                "calibrate with OpenCV's standard model"
            )
        # ROS's CameraInfo describes the whole sensor, and gives the frame's part of it separately.
        is_binned = name in ("binningx", "binningy") and text not in ("", "0", "1")
        is_cropped = (
            name == "roi"
            and isinstance(value, dict)
            and any(_convert_to_numbers([value.get("x_offset", 0), value.get("y_offset", 0)]))
        )
        if is_binned or is_cropped:
            raise ValueError(f"{key} is not supported; calibrate with the frames that Waldo reads")


def _read_array(
    document: dict[str, Any], key_pattern: re.Pattern[str], documented_key: str
) -> list[float]:
    values = _find_values(document, key_pattern)
    arrays = [_convert_to_numbers(value) for value in values.values()]
    if not arrays:
        raise ValueError(f"it has no {documented_key}")
    if any(array != arrays[0] for array in arrays[1:]):
        raise ValueError(f"{' and '.join(values)} differ; keep one of them")
    return arrays[0]


def _read_image_size(document: dict[str, Any]) -> tuple[float, ...] | None:
    """Return (width, height), on which every key that gives the size must agree."""
    sizes = {key: _parse_size(value) for key, value in _find_values(document, _SIZE_KEY).items()}
    for key, value in _find_values(document, _SHAPE_KEY).items():  # numpy's order
        sizes[key] = tuple(_convert_to_numbers(value)[1::-1])
    if sides := _find_values(document, _WIDTH_KEY) | _find_values(document, _HEIGHT_KEY):
        sizes[" and ".join(sides)] = _parse_size(sides)
    for key, size in sizes.items():
        if len(size) != 2 or not all(side >= 16 for side in size):
            raise ValueError(f"{key} should give the calibration images' width and height")
    if len(set(sizes.values())) > 1:
        raise ValueError(f"it gives different image sizes ({'; '.join(sizes)}); keep one of them")
    for key in () if sizes else _find_values(document, _OTHER_SIZE_KEY):
        if not _NON_IMAGE_SIZE_KEY.fullmatch(_normalize_name(key)):
            raise ValueError(f"{key:.40} may be its image size; give that as width and height")
    return next(iter(sizes.values()), None)


def _parse_size(value: Any) -> tuple[float, ...]:
    """Accept `[1280, 720]`, `"1280x720"`, an OpenCV matrix, or a table with width and height."""
    if isinstance(value, str):
        value = re.findall(r"[\d.]+", value[:100])
    if isinstance(value, dict) and "data" not in value:
        widths, heights = (_find_values(value, key) for key in (_WIDTH_KEY, _HEIGHT_KEY))
        return (
            *set(_convert_to_numbers([*widths.values()])),
            *set(_convert_to_numbers([*heights.values()])),
        )
    return tuple(_convert_to_numbers(value))


def _find_values(table: dict[str, Any], key_pattern: re.Pattern[str]) -> dict[str, Any]:
    return {
        key: value
        for key, value in table.items()
        if value is not None and key_pattern.fullmatch(_normalize_name(key))
    }


def _convert_to_numbers(value: Any) -> list[float]:
    """Flatten nested lists, or the `data` of an OpenCV matrix."""
    data = value.get("data") if isinstance(value, dict) else value
    numbers: list[float] = np.asarray(data, dtype=float).ravel().tolist()
    return numbers


def _normalize_name(name: object) -> str:
    """Keep only letters and digits, in lower case. A list or table gives `?`."""
    if isinstance(name, list | dict):
        return "?"
    return re.sub("[^a-z0-9]", "", str(name)[:100].lower())
