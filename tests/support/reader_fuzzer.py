"""Seeded fuzzing of one file reader: `python -m tests.support.reader_fuzzer READER [COUNT]`.

It limits its own memory and CPU time, and prints a JSON report. Linux only.
"""

import json
import random
import re
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from pipeline.errors import WaldoError

FIXTURES_DIRECTORY = Path(__file__).parents[1] / "fixtures"
MAX_ADDRESS_SPACE_GROWTH_BYTES = 2_000_000_000
MAX_RSS_GROWTH_MB = 200
MAX_CPU_TIME_S = 2.0
"""For each input. At five times this, SIGPROF terminates the process, even in native code."""

_TOKEN = re.compile(rb'"[^"\n]*"|-?\d[\d.e+-]*|\w+|\S')
_REPLACEMENTS = [
    *rb"0 -1 0.5 1e-320 1e308 -1e308 1e999 NaN Infinity null true [] {} [[]] [1,[2]]".split(),
    *rb'"" "nan" ".." "/" "\u0000" "\ud800" "\UFFFFFFFF"'.split(),
    *rb"*a &a !!binary ? --- <a/> &#0; <!--".split(),
    *(b"", b"\0", b"\xff", b"9" * 400, b"9" * 5000, b'"%s"' % (b"x" * 5000)),
    *(b"[" * 3000 + b"]" * 3000, b"<a>" * 3000 + b"</a>" * 3000),
]


def mutate_text(data, rng):
    """Replace up to three tokens with edge cases or other tokens, or repeat or truncate a part."""
    for _ in range(rng.choice((1, 1, 2, 3))):
        tokens = list(_TOKEN.finditer(data))
        if not tokens:
            break
        (start, end), other = rng.choice(tokens).span(), rng.choice(tokens)
        replacement = rng.choice([*rng.choices(_REPLACEMENTS, k=3), other[0]])
        if rng.random() < 0.1:
            replacement, end = data[start : other.end()] * rng.randrange(3), max(end, other.end())
        data = data[:start] + replacement + (data[end:] if rng.random() > 0.03 else b"")
    return data


def make_entity_bombs(root_tag):
    """Return XML files whose entities expand exponentially, and by just under expat's limit."""
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    return [
        f'<!DOCTYPE a [<!ENTITY e0 "{text}">{nested}]><{root_tag}>{body}</{root_tag}>'.encode()
        for text, body in (("10 ", "&e9;"), ("10 " * 100_000, "&e0;" * 90))
    ]


def prepare_layout(_directory):
    """Like each `prepare_*`, return the reader, valid files, the mutator, and extreme files."""
    from pipeline.localization.layout_files import parse_layout

    def read_layout(data):
        corners = parse_layout(data, "field.json").compute_tag_corners(0.1651)
        assert np.isfinite(list(corners.values())).all()

    rotation = {"quaternion": {"W": 0, "X": 0, "Y": 0, "Z": 1}}
    pose = {"translation": {"x": 1, "y": 2, "z": 0.5}, "rotation": rotation}
    size, tags = {"length": 16, "width": 8}, [{"ID": 1, "pose": pose}, {"ID": 2, "pose": pose}]
    documents = {"field": size, "tags": tags}, {"field-dimensions": size, "field-tags": tags}
    extremes = [b"[" * 1_000_000, b'{"tags": [%s{}]}' % (b"{}," * 600_000), b" " * 3_000_000]
    return read_layout, [json.dumps(each).encode() for each in documents], mutate_text, extremes


def prepare_calibration(_directory):
    from pipeline.geometry.calibration_files import parse_calibration

    def read_calibration(data):
        lens = parse_calibration(data, "lens")
        assert np.isfinite([lens.fx, lens.fy, lens.cx, lens.cy, *lens.distortion]).all()
        assert min(lens.fx, lens.fy) > 0

    names = "calibration-formats/opencv.yml", "calibration-formats/opencv.xml"
    names += "calibdb-size/calibdb.json", "calibdb-size/control.json"
    seeds = [(FIXTURES_DIRECTORY / "cases" / name).read_bytes() for name in names]
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
    extremes = [
        *make_entity_bombs("opencv_storage"),
        f"a0: &a0 [1]\n{aliases}".encode(),
        *(b"[" * 1_000_000, b"a: " + b"[" * 900_000, b"<a>" * 100_000 + b"</a>" * 100_000),
        b"a: [%s]" % (b"1," * 490_000),
    ]
    return read_calibration, seeds, mutate_text, extremes


def _prepare_dataset(directory, file_name, seed, extremes):
    from PIL import Image

    from pipeline.training.data.dataset import read_dataset

    Image.new("RGB", (200, 100)).save(directory / "a.jpg")

    def read_annotations(data):
        (directory / file_name).write_bytes(data)
        dataset = read_dataset(directory)
        for example in dataset.train + dataset.val:
            assert np.isfinite(example.boxes).all()
            assert all(0 <= box[0] < len(dataset.classes) for box in example.boxes)

    return read_annotations, [seed], mutate_text, extremes


def prepare_coco(directory):
    image = {"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}
    box = {"image_id": 7, "category_id": 1, "bbox": [20, 20, 40, 40], "attributes": {"rotation": 9}}
    categories = [{"id": 1, "name": "ball", "supercategory": "none"}]
    document = {"images": [image], "categories": categories, "annotations": [box]}
    changes = (
        {"annotations": [box] * 20_000},
        {"annotations": [{}] * 300_000},
        {"categories": [{"id": index, "name": f"c{index}"} for index in range(20_000)]},
    )
    extremes = [b"[" * 1_000_000, *(json.dumps(document | each).encode() for each in changes)]
    return _prepare_dataset(directory, "coco.json", json.dumps(document).encode(), extremes)


def prepare_voc(directory):
    box = b"<bndbox><xmin>20</xmin><ymin>20</ymin><xmax>60</xmax><ymax>60</ymax></bndbox>"
    element = b"<object><name>ball</name>%s</object>" % box
    template = (
        b'<?xml version="1.0" encoding="utf-8"?><annotation><filename>a.jpg</filename>'
        b"<size><width>200</width><height>100</height></size>%s</annotation>"
    )
    extremes = [*make_entity_bombs("annotation"), b"<a>" * 1_000_000, template % (element * 11_000)]
    return _prepare_dataset(directory, "a.xml", template % element, extremes)


def prepare_yolo(_directory):
    from onnx import ModelProto, helper, numpy_helper

    from pipeline.models.yolo import YoloSession, warm_up_yolo
    from tests.support.yolo import build_yolo_proto

    def run_model(data):
        targets = YoloSession(data).detect_targets(np.zeros((48, 64, 3), np.uint8), 0.25, None)
        assert np.isfinite(targets[:, :6]).all()

    def mutate_model(data, rng):
        proto, choice = ModelProto.FromString(data), rng.randrange(4)
        if choice == 0:
            entry = rng.choice(proto.metadata_props)
            entry.value = mutate_text(entry.value.encode(), rng).decode(errors="replace")
        elif choice == 1:
            dimension = rng.choice(proto.graph.input[0].type.tensor_type.shape.dim)
            dimension.dim_value = rng.choice((-1, 0, 1, 2, 31, 33, 2049, 2**31, 2**62))
        elif choice == 2:
            shape = [rng.choice((1, 1, 1, 0, 2)), *rng.choices((0, 1, 6, 6, 7), k=2)]
            values = rng.choices((0, 0.9, 1, 30, -1, 3e38, np.inf, np.nan), k=int(np.prod(shape)))
            proto = build_yolo_proto(
                np.float32(values).reshape(shape), task=rng.choice(("", "detect"))
            )
        else:
            index = rng.randrange(len(data))
            return data[:index] + rng.randbytes(1) + data[index + 1 :]
        return proto.SerializeToString()

    warm_up_yolo()
    output = np.float32([[[20, 30, 10, 8, 0.9, 0.1]] * 7]).transpose(0, 2, 1)
    seed = build_yolo_proto(output, imgsz="[64, 64]")
    # A file of 400 bytes, with an intermediate tensor of 1.2 GB.
    oversized = build_yolo_proto(output)
    oversized.graph.initializer.append(numpy_helper.from_array(np.int64([25_000, 3, 64, 64]), "n"))
    oversized.graph.node[0].CopyFrom(helper.make_node("Expand", ["images", "n"], ["expanded"]))
    oversized.graph.node.append(helper.make_node("ReduceMax", ["expanded"], ["max"], keepdims=0))
    oversized.graph.node.append(helper.make_node("Add", ["boxes", "max"], ["output0"]))
    extremes = [oversized, build_yolo_proto(output, names="[" * 100_000)]
    extremes = [proto.SerializeToString() for proto in extremes]
    return run_model, [seed.SerializeToString()], mutate_model, extremes


READERS = {
    "layout": prepare_layout,
    "calibration": prepare_calibration,
    "coco": prepare_coco,
    "voc": prepare_voc,
    "yolo": prepare_yolo,
}


def get_peak_rss_mb():
    """`ru_maxrss` is unusable, because it starts at the parent process's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def fuzz_reader(name, directory, input_count):
    read_input, seeds, mutate_input, extremes = READERS[name](directory)
    for seed in seeds:
        read_input(seed)
    limit_bytes = psutil.Process().memory_info().vms + MAX_ADDRESS_SPACE_GROWTH_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
    rng, counts, failures = random.Random(0), Counter(), []
    inputs = [*(mutate_input(rng.choice(seeds), rng) for _ in range(input_count)), *extremes]
    for index, data in enumerate(inputs):
        start_s, initial_peak_mb, problems = time.process_time(), get_peak_rss_mb(), []
        signal.setitimer(signal.ITIMER_PROF, 5 * MAX_CPU_TIME_S)
        try:
            read_input(data)
            counts["accepted"] += 1
        except WaldoError:
            counts["rejected"] += 1
        except Exception as error:
            problems.append(f"{error!r:.200}")
        signal.setitimer(signal.ITIMER_PROF, 0)
        if (elapsed_s := time.process_time() - start_s) > MAX_CPU_TIME_S:
            problems.append(f"{elapsed_s:.1f} s")
        if (growth_mb := get_peak_rss_mb() - initial_peak_mb) > MAX_RSS_GROWTH_MB:
            problems.append(f"{growth_mb:.0f} MB")
        failures += [f"input {index}: {problem}: {data[:300]!r}" for problem in problems]
    return {"accepted": counts["accepted"], "rejected": counts["rejected"], "failures": failures}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        count = int(sys.argv[2]) if sys.argv[2:] else 400
        print(json.dumps(fuzz_reader(sys.argv[1], Path(directory_name), count), indent=1))
