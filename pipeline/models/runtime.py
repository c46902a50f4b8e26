"""onnxruntime on one thread, with its telemetry disabled."""

import os

# onnxruntime reads this variable on import. Its API call to disable telemetry comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_FATAL_SEVERITY = 4  # An error is raised as an exception, so logging it would print it twice.


def create_session(model_bytes: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_SEVERITY
    options.add_session_config_entry("session.load_model_format", "ONNX")
    # The fallback retries with the same provider, and prints to stdout, which may carry results.
    return onnxruntime.InferenceSession(
        model_bytes, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
