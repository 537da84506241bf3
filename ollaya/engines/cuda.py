"""Whether ONNX Runtime can use an NVIDIA GPU here."""

from __future__ import annotations

import ctypes
from typing import Any

import onnxruntime as ort
from onnx import TensorProto, helper

PROVIDER = "CUDAExecutionProvider"


class Unusable(Exception):
    """Why there is no GPU to run on."""


def providers(gpu: int | None) -> list[Any]:
    if gpu is None:
        return ["CPUExecutionProvider"]
    # TF32 would move fp32's probabilities by about 0.001.
    return [(PROVIDER, {"device_id": gpu, "use_tf32": 0}), "CPUExecutionProvider"]


def require(session: ort.InferenceSession) -> None:
    """A session whose CUDA libraries do not load falls back to the CPU without a word."""
    if PROVIDER not in session.get_providers():
        raise Unusable('the CUDA libraries did not load; in a clone of Ollaya, run: pip install ".[cuda]"')


def probe(gpu: int) -> None:
    """Start the GPU with a one-node graph, before gigabytes are prepared for it."""
    if PROVIDER not in ort.get_available_providers():
        raise Unusable("this ONNX Runtime was built without CUDA")
    if gpu >= (count := _count_gpus()):
        raise Unusable(f"the NVIDIA driver has no GPU {gpu}" if count else "no NVIDIA driver with a GPU was found")
    ort.preload_dlls()  # finds the libraries of the `cuda` extra
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    require(ort.InferenceSession(model.SerializeToString(), providers=providers(gpu), enable_fallback=False))


def _count_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value
