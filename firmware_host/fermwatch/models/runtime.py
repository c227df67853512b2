"""The only import of onnxruntime."""

import os
from threading import Lock

# Its Linux wheels send telemetry, and write a device id, unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from fermwatch_device.samples import Floats

VERSION: str = onnxruntime.__version__


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """One thread that never spins: graphs are small, and a node is mostly idle."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # it holds on to memory, and is slower on small graphs
    # Packing would give each node its own copy of a matrix that several nodes share.
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    # It would keep the whole file in memory, only to fall back on another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session


class OneRow:
    """Runs a graph on buffers that are bound once, which spares a small one a third of its time."""

    def __init__(self, session: onnxruntime.InferenceSession, inputs: int, outputs: int) -> None:
        self._session, self._binding, self._lock = session, session.io_binding(), Lock()
        self._x, self._y = np.zeros(inputs), np.zeros(outputs)
        self._binding.bind_input("x", "cpu", 0, np.float64, (1, inputs), self._x.ctypes.data)
        self._binding.bind_output("y", "cpu", 0, np.float64, (1, outputs), self._y.ctypes.data)

    def run(self, x: Floats | list[float]) -> list[float]:
        with self._lock:
            self._x[...] = x
            self._session.run_with_iobinding(self._binding)
            y: list[float] = self._y.tolist()
        return y
