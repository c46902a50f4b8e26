"""Pascal VOC: one XML file for each image, with class names and pixel coordinates."""

from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from pipeline.errors import WaldoError
from pipeline.system.files import read_bytes
from pipeline.training.data.labels import Boxes
from pipeline.training.data.pixel_boxes import PixelBox, normalize_pixel_boxes

_MAX_FILE_BYTES = 8_000_000
_MAX_DEPTH = 32


def read_voc_class_names(path: Path) -> set[str]:
    return {_get_class_name(element) for element in _parse_xml(path).findall("object")}


def read_voc_boxes(path: Path, classes: Sequence[str], image_path: Path) -> Boxes:
    annotation = _parse_xml(path)
    try:
        width, height = (
            _parse_number(annotation, f"size/{tag}", default="0") for tag in ("width", "height")
        )
        pixel_boxes = [_parse_object(element) for element in annotation.findall("object")]
        return normalize_pixel_boxes(pixel_boxes, classes, image_path, (width, height))
    except ValueError as error:
        raise WaldoError(f"{path}: {error}") from error


def _get_class_name(element: Element) -> str:
    return element.findtext("name", "").strip()


def _parse_object(element: Element) -> PixelBox:
    left, top, right, bottom = (
        _parse_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    rotation_deg = _parse_number(element, "attributes/attribute[name='rotation']/value", "0")
    return PixelBox(_get_class_name(element), left, top, right, bottom, rotation_deg)


def _parse_number(element: Element, query: str, default: str = "") -> float:
    text = element.findtext(query, "").strip() or default
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{element.tag}/{query} should be a number (got {text[:40]!r})") from None


def _parse_xml(path: Path) -> Element:
    """Parse with expat directly, because ElementTree's parser cannot refuse entities."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MAX_DEPTH:
            raise WaldoError(f"{path} is nested deeper than the limit of {_MAX_DEPTH} elements")
        builder.start(tag, attributes)

    def end_element(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def reject_entity(*_: object) -> NoReturn:
        raise WaldoError(f"{path} declares an XML entity, which is not supported; remove it")

    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, reject_entity
    try:
        parser.Parse(read_bytes(path, _MAX_FILE_BYTES), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise WaldoError(f"{path} is not valid XML ({error})") from error
    if (root := builder.close()).tag != "annotation":
        raise WaldoError(f"{path} is not a Pascal VOC file; export as YOLO, COCO or Pascal VOC")
    return root
