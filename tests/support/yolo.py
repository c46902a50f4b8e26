"""Tiny models in Ultralytics' export format, and a plain reference decoder."""

import cv2
import numpy as np
from onnx import helper, numpy_helper


def build_yolo_proto(output, *, input_shape=(1, 3, 64, 64), **properties):
    """Return a model whose output is the constant `output`. A None property is omitted."""
    element_type = helper.np_dtype_to_tensor_dtype(output.dtype)
    graph = helper.make_graph(
        [helper.make_node("Identity", ["boxes"], ["output0"])],
        "main_graph",
        [helper.make_tensor_value_info("images", element_type, input_shape)],
        [helper.make_tensor_value_info("output0", element_type, output.shape)],
        [numpy_helper.from_array(output, "boxes")],
    )
    proto = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    properties = {"names": "{0: 'ball', 1: 'crate'}", "task": "detect", **properties}
    helper.set_model_props(proto, {key: text for key, text in properties.items() if text})
    return proto


def preprocess_with_opencv(session, rgb):
    """Return the letterboxed input, its scale, and its left and top padding."""
    (image,) = session.get_inputs()
    input_height, input_width = image.shape[2:]
    scale = min(input_height / rgb.shape[0], input_width / rgb.shape[1])
    height, width = round(rgb.shape[0] * scale), round(rgb.shape[1] * scale)
    left, top = (input_width - width) // 2, (input_height - height) // 2
    padded = np.full((input_height, input_width, 3), 114, np.uint8)
    padded[top : top + height, left : left + width] = cv2.resize(rgb, (width, height))
    dtype = np.float16 if "16" in image.type else np.float32
    return (padded.transpose(2, 0, 1)[None] / 255).astype(dtype), scale, (left, top)


def detect_with_opencv(session, rgb, threshold):
    """Return rows of left, top, right, bottom, score and class, by descending score."""
    planes, scale, padding = preprocess_with_opencv(session, rgb)
    rows = session.run(None, {"images": planes})[0][0].astype(float)
    if session.get_modelmeta().custom_metadata_map.get("end2end") != "True":
        is_v5 = len(rows) > rows.shape[1]
        rows = rows if is_v5 else rows.T
        scores = rows[:, 4:5] * rows[:, 5:] if is_v5 else rows[:, 4:]
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]])
        class_ids, scores = scores.argmax(axis=1), scores.max(axis=1)
        kept = cv2.dnn.NMSBoxesBatched(boxes, scores, class_ids, threshold, 0.45 if is_v5 else 0.7)
        boxes[:, 2:] += boxes[:, :2]
        rows = np.column_stack([boxes, scores, class_ids])[list(kept)]
    rows = rows[rows[:, 4] > threshold]
    rows[:, :4] = np.clip((rows[:, :4] - padding * 2) / scale, 0, rgb.shape[1::-1] * 2)
    return rows
