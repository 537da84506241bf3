"""A prepared network, running on ONNX Runtime."""

from __future__ import annotations

import functools
import logging
from pathlib import Path

import numpy as np
import onnxruntime as ort

from ollaya._native import kernels
from ollaya.decisions.compute import PRECISIONS, Compute, Placement
from ollaya.decisions.errors import OllayaError
from ollaya.engines import cuda
from ollaya.engines.graph import DATA_FILE
from ollaya.engines.prepare import GRAPH_FILE, Describe, build, prepare
from ollaya.engines.rows import Feeds
from ollaya.store.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class Session:
    def __init__(self, folder: Path, precision: str, threads: int, gpu: int | None) -> None:
        self.precision = precision
        self.integer = precision.startswith("int")
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures arrive as exceptions
        options.enable_mem_pattern = False  # it keeps a plan for every shape that it has seen
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle cores between passes
        if self.integer:
            options.register_custom_ops_library(kernels.__file__)
            # Nothing is left to fuse, and no rewrite may bring in a kernel whose bits depend on the batch.
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = ort.InferenceSession(folder / GRAPH_FILE, options, cuda.providers(gpu), enable_fallback=False)
        if gpu is not None:
            cuda.require(self._session)
        self._inputs = [feed.name for feed in self._session.get_inputs()]
        self._outputs = [result.name for result in self._session.get_outputs()]
        self._lanes = {"lanes": np.array([threads], np.int64)}
        size = (folder / DATA_FILE).stat().st_size
        device, vram = ("cpu", 0) if gpu is None else (f"cuda:{gpu}", size)
        self.placement = Placement(device, PRECISIONS[precision], size, vram)

    def run(self, feeds: Feeds) -> Feeds:
        """Every output, by name. Feeds that this lowering has no use for are ignored."""
        feeds = feeds | self._lanes
        results = self._session.run(self._outputs, {name: feeds[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))

    def close(self) -> None:
        del self._session


def check(describe: Describe, checkpoint: Checkpoint) -> None:
    """Raise if a tensor that the network needs is missing or misshapen. No weights are read."""
    build(describe, checkpoint, "fp32")


def open_session(describe: Describe, checkpoint: Checkpoint, compute: Compute, name: str = "model") -> Session:
    """`name` tells a checkpoint's graphs apart in its cache."""

    def start(precision: str, gpu: int | None) -> Session:
        return Session(prepare(describe, checkpoint, precision, name), precision, compute.threads, gpu)

    on_cpu = compute.precision in ("int16", "int8")
    if compute.device == "auto" and not on_cpu:
        try:
            cuda.probe(0)
            return start(compute.precision or "fp16", 0)
        except OllayaError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            _explain_once(str(error))
    elif compute.device.startswith("cuda"):
        gpu = int(compute.device.partition(":")[2] or 0)
        if on_cpu:
            message = f"{compute.precision} runs only on a CPU; choose fp16 or fp32, or set OLLAYA_DEVICE to auto"
            raise OllayaError("MODEL_LOAD_FAILED", message)
        try:
            cuda.probe(gpu)
        except cuda.Unusable as error:
            raise OllayaError("MODEL_LOAD_FAILED", f"OLLAYA_DEVICE is {compute.device}, but {error}") from error
        return start(compute.precision or "fp16", gpu)
    return start(_cpu_precision(compute.precision), None)


def _cpu_precision(asked: str | None) -> str:
    if asked is None:
        return "fp32" if kernels.selected() == "portable" else "int16"
    return "fp32" if asked == "fp16" else asked


@functools.cache
def _explain_once(reason: str) -> None:
    log.info("running on the CPU: %s", reason)
