import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.training.data.dataset import read_dataset

LABEL_LINE = "1 0.5 0.5 0.2 0.2\n"
NAMES_YAML = "names: [cone, cube]\n"


def create_dataset(root, yaml_text, *images):
    """Give each image one label. The images are empty, because `read_dataset` opens none."""
    files = {"data.yaml": yaml_text} if yaml_text else {}
    for image in images:
        files |= {
            image: "",
            image.replace("images", "labels").rpartition(".")[0] + ".txt": LABEL_LINE,
        }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def list_stems(examples):
    return [example.image_path.stem for example in examples]


@pytest.mark.parametrize(
    "yaml_text",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n" + NAMES_YAML,
        "train: /content/Pieces-3/train/images\nval: /content/Pieces-3/valid/images\n" + NAMES_YAML,
        "train: C:\\Users\\Zoë\\set\\train\\images\nvalid: valid\\images\n" + NAMES_YAML,
        "path: ../datasets/gone\ntrain: train\nval: valid\nnames:\n  1: cube\n  0: cone\n",
        "train: [train/images]\nval: val/images\ntest:\n" + NAMES_YAML,
        "\ufeffTrain: train/images\r\nNames:\r\n- cone\r\n- ' cube'\r\n",
        NAMES_YAML,
    ],
)
def test_exported_datasets_are_read_without_modification(tmp_path, yaml_text):
    create_dataset(tmp_path, None, "train/images/sibling.jpg", "valid/images/sibling.jpg")
    root = create_dataset(
        tmp_path / "my sét", yaml_text, "train/images/a.jpg", "valid/images/b.JPG"
    )
    for path in root, root / "data.yaml":
        dataset = read_dataset(path)
        assert dataset.classes == ("cone", "cube")
        assert (list_stems(dataset.train), list_stems(dataset.val), dataset.test) == (
            ["a"],
            ["b"],
            [],
        )
        assert dataset.val[0].boxes.tolist() == [[1, 0.5, 0.5, 0.2, 0.2]]


@pytest.mark.parametrize(
    ("yaml_text", "image"),
    [
        ("train: images/train\n" + NAMES_YAML, "images/train/a.png"),
        ("train: train/images\nval: train/images\n" + NAMES_YAML, "train/images/a.jpg"),
        ("train: ../train/images\nval: ../valid/images\n" + NAMES_YAML, "train/images/day 1/a.jpg"),
        (None, "images/a.jpg"),
        (None, "a.jpg"),
    ],
)
def test_layouts_without_a_validation_split_are_read(tmp_path, yaml_text, image):
    (create_dataset(tmp_path, yaml_text, image) / "classes.txt").write_text("cone\ncube\n\n")
    dataset = read_dataset(tmp_path)
    assert (list_stems(dataset.train), len(dataset.train[0].boxes), dataset.val) == (["a"], 1, [])


def test_split_can_be_a_text_file_of_image_paths(tmp_path):
    create_dataset(tmp_path, "train: train.txt\n" + NAMES_YAML, "images/a.jpg", "images/b.jpg")
    (tmp_path / "train.txt").write_text("data/images/b.jpg\n")
    assert list_stems(read_dataset(tmp_path).train) == ["b"]


def test_empty_and_missing_label_files_are_backgrounds_in_natural_order(tmp_path):
    create_dataset(tmp_path, NAMES_YAML, *(f"train/images/f{n}.jpg" for n in (10, 2, 1)))
    (tmp_path / "train/labels/f2.txt").write_text("")
    (tmp_path / "train/labels/f10.txt").unlink()
    for ignored_name in "Thumbs.db", "._f2.jpg":
        (tmp_path / "train/images" / ignored_name).touch()
    train = read_dataset(tmp_path).train
    assert (list_stems(train), [len(example.boxes) for example in train]) == (
        ["f1", "f2", "f10"],
        [1, 0, 0],
    )


def test_class_names_are_always_parsed_as_strings(tmp_path):
    create_dataset(tmp_path, "names: [no, 2024, 1.10]", "train/images/a.jpg")
    assert read_dataset(tmp_path).classes == ("no", "2024", "1.10")


@pytest.mark.parametrize(
    ("yaml_text", "expected_message"),
    [
        (None, "no data.yaml"),
        ("train: train/images", "list of class names"),
        ("names: [a, b]\nnc: 3", "`nc` should be 2"),
        ("names: [a, a]", "two classes are named 'a'"),
        ("names: {0: a, 2: b}", "no gaps"),
        ("names: [a, b]\n\ttrain: x", "line 2"),
        ("train: [train/images, more/images]\n" + NAMES_YAML, "cannot find 'more/images'"),
        ("names: " + "[" * 5000, "YAML"),
        ("kpt_shape: [4, 2]\n" + NAMES_YAML, "keypoints"),
        ("names: [a]", r"a\.txt, line 1: class 1"),
    ],
)
def test_invalid_dataset_reports_the_cause(tmp_path, yaml_text, expected_message):
    with pytest.raises(WaldoError, match=expected_message):
        read_dataset(create_dataset(tmp_path, yaml_text, "train/images/a.jpg"))


def test_split_without_any_label_file_is_rejected(tmp_path):
    (create_dataset(tmp_path, NAMES_YAML, "train/images/a.jpg") / "train/labels/a.txt").unlink()
    with pytest.raises(WaldoError, match=r"no image in .* has a label file"):
        read_dataset(tmp_path)


YAML_TOKENS = [
    "train",
    "val",
    "path",
    "names",
    "nc",
    ": ",
    "\n",
    " ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ",",
]
YAML_TOKENS += [
    "0",
    "x",
    "images",
    "&a ",
    "*a",
    "!!int ",
    "? ",
    '"',
    "\\0",
    "\\ud800",
    "y" * 300,
    "\0",
]


@pytest.fixture(scope="module")
def fuzz_root(tmp_path_factory):
    return create_dataset(tmp_path_factory.mktemp("fuzzed"), NAMES_YAML, "train/images/a.jpg")


@given(
    st.sampled_from(["", NAMES_YAML, NAMES_YAML + "train: "]),
    st.lists(st.sampled_from(YAML_TOKENS)),
)
def test_arbitrary_yaml_returns_a_dataset_or_raises_waldo_error(fuzz_root, prefix, tokens):
    (fuzz_root / "data.yaml").write_bytes((prefix + "".join(tokens)).encode())
    try:
        dataset = read_dataset(fuzz_root)
    except WaldoError:
        return
    assert list_stems(dataset.train + dataset.val) == ["a"]


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [
        ("fuel-2026", [105, 708, 23, 140]),
        ("note-2024", [1029, 1055, 110, 225]),
        ("cone-cube-2023", [216, 599, 81, 174]),
    ],
)
def test_real_exports_have_their_published_counts(data_directory, name, expected_counts):
    dataset = read_dataset(data_directory / name)
    counts = []
    for split in dataset.train, dataset.val:
        counts += len(split), sum(len(example.boxes) for example in split)
    assert counts == expected_counts
