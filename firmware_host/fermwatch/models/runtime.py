"""The only import of onnxruntime."""

import os

# Its Linux wheels send telemetry, and write a device id, unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

VERSION: str = onnxruntime.__version__


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """One thread that never spins: graphs are small, and a node is mostly idle."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
