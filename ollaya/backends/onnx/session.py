"""A prepared network, running on our executor or on ONNX Runtime."""

from __future__ import annotations

import functools
import logging
from pathlib import Path

import numpy as np
import onnxruntime as ort

from ollaya._native import kernels
from ollaya.backends.mapped import MappedWeights
from ollaya.backends.onnx import cuda
from ollaya.backends.onnx.executor import open_executor
from ollaya.backends.onnx.graph import DATA_FILE
from ollaya.backends.onnx.prepare import BINNED, GRAPH_FILE, Describe, build, precision_of, prepare
from ollaya.backends.onnx.replay import Replayer
from ollaya.backends.onnx.resident import DeviceArrays, Resident
from ollaya.backends.onnx.rows import Feeds
from ollaya.backends.onnx.weights import Floats
from ollaya.schema.compute import Compute, Placement
from ollaya.schema.errors import OllayaError
from ollaya.schema.precisions import PRECISIONS
from ollaya.store.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class Session:
    def __init__(self, folder: Path, lowering: str, threads: int, gpu: int | None) -> None:
        self.integer = lowering.startswith("int")
        self.binned = lowering == BINNED
        self.pads_rows = not self.integer and not self.binned  # to the longest of a batch, inside attention
        self._threads, self._gpu = threads, gpu
        self.weights = MappedWeights(folder / DATA_FILE)
        start = functools.partial(_start, folder, lowering, threads, gpu)
        self._executor = open_executor(folder) if self.integer else None
        if not self._executor:
            self._engine = Replayer(start, gpu) if self.binned else _Plain(start(False), gpu)
        size = (folder / DATA_FILE).stat().st_size
        device, vram = ("cpu", 0) if gpu is None else (f"cuda:{gpu}", size)
        self.placement = Placement(device, PRECISIONS[precision_of(lowering)], size, vram)

    def run(self, feeds: Feeds, threads: int | None = None) -> Feeds:
        """Every output, by name. Feeds that this lowering has no use for are ignored.

        At an integer precision, several threads may call this at once, each with its own share of `threads`.
        """
        if executor := self._executor:
            results = executor.run(feeds, threads or self._threads)
        else:
            results = self._engine.run(feeds | self._thread_feed(threads))
        self.weights.check()
        return results

    def step(self, feeds: Feeds, kept: DeviceArrays, fetch: str) -> tuple[Floats, DeviceArrays]:
        """A decoder's batch. It takes `kept` beside `feeds`, and leaves every output but `fetch` on the device."""
        results = self.resident.run(feeds | self._thread_feed(None), kept, fetch)
        self.weights.check()
        return results

    @functools.cached_property
    def resident(self) -> Resident:
        return Resident(self._engine.session, self._gpu)

    def close(self) -> None:
        if self._executor:
            self._executor = None
        else:
            with cuda.shared_lock(self._gpu):
                self.__dict__.pop("resident", None)
                self._engine.close()
        self.weights.close()

    def _thread_feed(self, threads: int | None) -> Feeds:
        return {"lanes": np.array([threads or self._threads], np.int64)}


class _Plain:
    def __init__(self, session: ort.InferenceSession, gpu: int | None) -> None:
        self.session, self._gpu = session, gpu
        self._inputs = [feed.name for feed in session.get_inputs()]
        self._outputs = [result.name for result in session.get_outputs()]

    def run(self, feeds: Feeds) -> Feeds:
        options = None if self._gpu is None else cuda.run_options(self._gpu)
        with cuda.shared_lock(self._gpu):
            results = self.session.run(self._outputs, {name: feeds[name] for name in self._inputs}, options)
        return dict(zip(self._outputs, results, strict=True))

    def close(self) -> None:
        del self.session


def _start(folder: Path, lowering: str, threads: int, gpu: int | None, capture: bool) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads if gpu is None else 1
    options.log_severity_level = 4  # failures arrive as exceptions
    options.enable_mem_pattern = False  # it keeps a plan for every shape that it has seen
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle cores between batches
    if lowering.startswith("int"):
        options.register_custom_ops_library(kernels.__file__)
        # Nothing is left to fuse, and no rewrite may bring in a kernel whose bits depend on the batch.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    with cuda.shared_lock(gpu):
        providers = cuda.providers(gpu, capture, aligned=lowering == BINNED)
        session = ort.InferenceSession(folder / GRAPH_FILE, options, providers, enable_fallback=False)
    if gpu is not None:
        cuda.require(session)
    return session


def check(describe: Describe, checkpoint: Checkpoint) -> None:
    """Raise if a tensor that the network needs is missing or misshapen. No weights are read."""
    build(describe, checkpoint, "fp32")


def open_session(
    describe: Describe, checkpoint: Checkpoint, compute: Compute, name: str = "model", *, encoder: bool = False
) -> Session:
    """`name` tells a checkpoint's graphs apart in its cache.

    An `encoder` takes the feeds of `rows.pack`, and its outputs have a line for each read or for each row.
    """

    def start(precision: str, gpu: int | None) -> Session:
        lowering = BINNED if encoder and precision == "fp16" else precision
        return Session(prepare(describe, checkpoint, lowering, name), lowering, compute.threads, gpu)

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


def expected_precision(device: str, asked: str | None) -> str | None:
    """The precision that a load will give, if that is known without trying a GPU. Else `asked`."""
    return _cpu_precision(asked) if device == "cpu" or not cuda.has_driver() else asked


def _cpu_precision(asked: str | None) -> str:
    if asked is None:
        return "fp32" if kernels.selected() == "portable" else "int16"
    return "fp32" if asked == "fp16" else asked


@functools.cache
def _explain_once(reason: str) -> None:
    log.info("running on the CPU: %s", reason)
