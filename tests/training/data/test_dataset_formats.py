import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from pipeline.errors import WaldoError
from pipeline.training.data.dataset import read_dataset

FIXTURES = Path(__file__).parents[2] / "fixtures" / "datasets"
FIXTURE_BOXES = [[0, 0.25, 0.25, 0.125, 1 / 6], [0, 0.6875, 0.625, 0.125, 1 / 6]]
YOLO_LINE = "0 0.2 0.4 0.2 0.4"
VOC_XML = """<annotation><size><width>200</width><height>100</height></size><object>
<name> ball </name><part><name>seam</name></part>
<bndbox><xmin>20.0</xmin><ymin>20</ymin><xmax>60</xmax><ymax>60</ymax></bndbox>
</object></annotation>"""
BALL_CATEGORIES = [{"id": 1, "name": "ball", "supercategory": "ball"}]


def make_coco(file_name, categories=BALL_CATEGORIES, **annotation):
    annotation = {"image_id": 7, "category_id": 1, "bbox": [20, 20, 40, 40]} | annotation
    image = {"id": 7, "file_name": file_name, "width": 200, "height": 100}
    return json.dumps({"images": [image], "categories": categories, "annotations": [annotation]})


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("ls_orphans", (4, 0)),
        ("labelimg_mixed", (4, 0)),
        ("dups", (4, 0)),
        ("coco", (4, 0)),
        ("voc", (4, 0)),
        ("rf_darknet", (4, 4)),
    ],
)
def test_every_image_of_an_export_gets_its_two_boxes(name, expected_counts):
    dataset = read_dataset(FIXTURES / name)
    assert (len(dataset.train), len(dataset.val)) == expected_counts
    assert (dataset.classes, dataset.warnings) == (("ball",), [])
    for example in dataset.train + dataset.val:
        np.testing.assert_allclose(example.boxes, FIXTURE_BOXES, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"), [("val_typo", "images/vall2"), ("ls_noimages", "label files but no images")]
)
def test_incomplete_export_names_the_cause(name, cause):
    with pytest.raises(WaldoError, match=cause):
        read_dataset(FIXTURES / name)


ROBOFLOW_CATEGORIES = [
    {"id": 0, "name": "pieces", "supercategory": "none"},
    {"id": 1, "name": "ball", "supercategory": "pieces"},
]
EXPORTS = {
    "Roboflow COCO": {
        "train/_annotations.coco.json": make_coco("a.jpg", ROBOFLOW_CATEGORIES),
        "valid/_annotations.coco.json": make_coco("b.jpg", ROBOFLOW_CATEGORIES),
        "train/a.jpg": "",
        "valid/b.jpg": "",
        "README.roboflow.txt": "2 images",
    },
    "Roboflow VOC": {
        "train/a.jpg": "",
        "train/a.xml": VOC_XML,
        "valid/b.jpg": "",
        "valid/b.xml": VOC_XML,
    },
    "CVAT COCO": {
        "annotations/instances_Train.json": make_coco("a.jpg"),
        "annotations/instances_Validation.json": "\ufeff" + make_coco("b.jpg"),
        "annotations/person_keypoints_Train.json": make_coco("a.jpg", bbox=[]),
        "images/Train/a.jpg": "",
        "images/Validation/b.jpg": "",
    },
    "CVAT VOC": {
        "labelmap.txt": "background:0,0,0::\nball:1,2,3::",
        "ImageSets/Main/default.txt": "a\n",
        "ImageSets/Main/ball_default.txt": "a 1\n",
        "ImageSets/Main/Validation.txt": "day 2/b\r\n",
        "JPEGImages/a.PNG": "",
        "JPEGImages/day 2/b.jpg": "",
        "Annotations/a.xml": VOC_XML,
        "Annotations/day 2/b.xml": VOC_XML,
    },
    "CVAT YOLO 1.1": {
        "obj.names": "ball",
        "train.txt": "data/obj_Train_data/a.jpg",
        "obj_Train_data/a.jpg": "",
        "obj_Train_data/a.txt": YOLO_LINE,
        "obj_Validation_data/b.jpg": "",
        "obj_Validation_data/b.txt": YOLO_LINE,
    },
    "CVAT Ultralytics": {
        "data.yaml": "Train: Train.txt\nValidation: Validation.txt\nnames: {0: ball}\npath: .",
        "Train.txt": "data/images/Train/a.jpg",
        "Validation.txt": "data/images/Validation/b.jpg",
        "images/Train/a.jpg": "",
        "images/Validation/b.jpg": "",
        "labels/Train/a.txt": YOLO_LINE,
        "labels/Validation/b.txt": YOLO_LINE,
    },
    "Label Studio COCO": {
        "result.json": make_coco("..\\..\\media\\upload\\1\\0a1b2c3d-a.jpg"),
        "images/a.jpg": "",
    },
    "Label Studio VOC": {"images/a.jpg": "", "Annotations/a.xml": VOC_XML},
    "Ultralytics predictions": {
        "classes.txt": "ball",
        "a.jpg": "",
        "labels/a.txt": f"{YOLO_LINE} 0.91 1",
    },
    "VOC trainval": {
        "ImageSets/Main/trainval.txt": "a",
        "ImageSets/Main/val.txt": "b",
        "JPEGImages/a.jpg": "",
        "JPEGImages/b.jpg": "",
        "Annotations/a.xml": VOC_XML,
        "Annotations/b.xml": VOC_XML,
    },
    "renamed and unzipped": {
        "export/classes.txt": "ball",
        "export/Train/Images/a.jpg": "",
        "export/Train/labels/a.TXT": YOLO_LINE,
        "export/Valid/images/b.jpg": "",
        "export/Valid/labels/B.jpg.txt": YOLO_LINE,
        "__MACOSX/export/._classes.txt": "",
    },
}


@pytest.mark.parametrize("files", EXPORTS.values(), ids=EXPORTS)
def test_exports_keep_their_splits_and_coordinates(tmp_path, files):
    dataset = read_dataset(write_files(tmp_path, files))
    stems = [
        [example.image_path.stem for example in split] for split in (dataset.train, dataset.val)
    ]
    assert stems == [["a"], ["b"] if any(name.endswith("b.jpg") for name in files) else []]
    assert (dataset.classes, dataset.warnings) == (("ball",), [])
    for example in dataset.train + dataset.val:
        np.testing.assert_allclose(example.boxes, [[0, 0.2, 0.4, 0.2, 0.4]])


def test_rotated_cvat_box_becomes_its_bounding_box(tmp_path):
    coco = make_coco("a.jpg", bbox=[80, 40, 40, 20], attributes={"rotation": 90})
    (example,) = read_dataset(write_files(tmp_path, {"a.json": coco, "a.jpg": ""})).train
    np.testing.assert_allclose(example.boxes, [[0, 0.5, 0.5, 0.1, 0.4]])


def test_label_file_named_like_a_split_is_not_an_image_list(tmp_path):
    write_files(tmp_path, {"classes.txt": "ball", "test.jpg": "", "test.txt": YOLO_LINE})
    assert [len(example.boxes) for example in read_dataset(tmp_path).train] == [1]


def test_unused_files_are_named(tmp_path):
    root = shutil.copytree(FIXTURES / "dups", tmp_path / "set")
    write_files(root, {"labels/deleted.txt": YOLO_LINE, "labels/f0.xml": VOC_XML, "more/c.jpg": ""})
    names = [warning.rpartition(": ")[2] for warning in read_dataset(root).warnings]
    assert names == ["labels/deleted.txt", "labels/f0.xml", "more/c.jpg"]


def make_rotated_jpeg():
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("L", (200, 100)).save(buffer, "JPEG", exif=exif)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"classes.txt": "ball", "a.txt": "", "b.jpg": "", "c.txt": YOLO_LINE}, r"c\.txt.*b\.jpg"),
        ({"classes.txt": "ball", "a.txt": "", "b.jpg": "", "b.json": "{}"}, "LabelMe"),
        ({"data.yaml": "train: images\nval: vall/images\nnames: [a]", "images/a.jpg": ""}, "vall"),
        ({"train/classes.txt": "a\nb", "val/classes.txt": "b\na"}, "different classes"),
        ({"classes.txt": "a", "20240301-b.jpg": "", "20240302-b.txt": YOLO_LINE}, "match no image"),
        ({"train/coco.json": make_coco("b.jpg"), "valid/b.jpg": ""}, "missing: b.jpg"),
        ({"annotations.xml": "<annotations/>"}, r"not a YOLO, COCO .* annotations\.xml"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'}, "entity"),
        ({"a.xml": "<annotation>" + "<a>" * 100_000}, "nested deeper"),
        ({"a.xml": VOC_XML + " " * 8_000_000}, "larger than the limit"),
        ({"a.xml": VOC_XML[:-5]}, "not valid XML"),
        ({"a.xml": VOC_XML.replace("20.0", "20,5")}, "xmin should be a number"),
        ({"a.xml": VOC_XML.replace("20.0", "nan")}, "outside a.jpg"),
        ({"a.xml": VOC_XML, "a.jpg": make_rotated_jpeg()}, "EXIF rotation"),
        ({"coco.json": "[" * 100_000}, "recursion limit"),
        ({"coco.json": make_coco("a.jpg")[:-9]}, "not a COCO file"),
        ({"coco.json": make_coco("gone.jpg")}, "missing: gone.jpg"),
        ({"coco.json": make_coco("a.jpg", category_id=5)}, "unknown image_id"),
        ({"coco.json": make_coco("a.jpg", bbox=[0.1, 0.1, 0.2, 0.2])}, "write pixels"),
    ],
)
def test_ambiguous_or_invalid_files_are_rejected_with_the_cause(tmp_path, files, cause):
    with pytest.raises(WaldoError, match=cause):
        read_dataset(write_files(tmp_path, {"a.jpg": ""} | files))


@given(
    st.sampled_from([("a.xml", VOC_XML), ("coco.json", make_coco("a.jpg"))]),
    st.integers(0, 250),
    st.integers(0, 8),
    st.sampled_from(["", "-", "0", "1e999", "null", '"', "\\u0000", "/", "[]", "<a/>", "&", "\0"]),
)
def test_mutated_file_gives_valid_boxes_or_a_waldo_error(
    tmp_path_factory, file, index, length, token
):
    name, text = file
    files = {"a.jpg": "", name: text[:index] + token + text[index + length :]}
    try:
        dataset = read_dataset(write_files(tmp_path_factory.mktemp("mutated"), files))
    except WaldoError:
        return
    assert all(np.isfinite(example.boxes).all() for example in dataset.train)
