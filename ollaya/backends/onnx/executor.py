"""An integer graph as the steps of our own executor, which runs them in one call and on its own threads.

ONNX Runtime's work around each operator is a third of a small network's time for one short state.
"""

from __future__ import annotations

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from ollaya._native.kernels import Executor
from ollaya.backends.onnx.graph import DATA_FILE
from ollaya.backends.onnx.prepare import GRAPH_FILE

_TABLES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_UNCHANGED = ("Cast", "Identity")  # the executor's Gather gives float32 already, whatever its table holds
_THREADS = "lanes"  # the first input of each of our operators, which the executor has no use for


def open_executor(folder: Path) -> Executor | None:
    """None if the graph needs operators that only ONNX Runtime has."""
    graph = onnx.load(folder / GRAPH_FILE, load_external_data=False).graph
    if not _is_supported(graph):
        return None
    same = {_THREADS: ""}
    for node in graph.node:
        node.input[:] = [same.get(name, name) for name in node.input]
        if node.op_type in _UNCHANGED:
            same[node.output[0]] = node.input[0]
    nodes = [node for node in graph.node if node.op_type not in _UNCHANGED]
    inputs, outputs = [each.name for each in graph.input if each.name != _THREADS], [e.name for e in graph.output]
    slots = _assign_slots(nodes, [*(each.name for each in graph.initializer), *inputs], {same[e] for e in outputs})

    def step(node: onnx.NodeProto) -> tuple[str, dict[str, Any], list[int], list[int]]:
        reads = node.input if node.domain else ["", *node.input]
        return node.op_type, _attributes(node), [slots[name] for name in reads], [slots[name] for name in node.output]

    data = folder / DATA_FILE
    mapped = np.memmap(data, mode="r") if data.stat().st_size else np.empty(0, np.uint8)
    return Executor(
        list(map(step, nodes)),
        {slots[each.name]: _array(each, mapped) for each in graph.initializer},
        {name: slots[name] for name in inputs},
        {name: slots[same[name]] for name in outputs},
    )


def _is_supported(graph: onnx.GraphProto) -> bool:
    """Beside our operators: rows of a table or of a value, the sum of two values, and three values side by side."""
    inputs = {each.name for each in graph.input}
    tables = {each.name for each in graph.initializer if each.data_type in _TABLES and len(each.dims) == 2}
    values: set[str] = set()
    for node in graph.node:
        kind, attributes, of_values = node.op_type, _attributes(node), values.issuperset(node.input)
        if kind == "Gather":
            is_known = not attributes and node.input[0] in tables | values and node.input[1] in inputs
        elif kind == "Cast":
            is_known = of_values and attributes["to"] == TensorProto.FLOAT
        elif kind == "Concat":
            is_known = of_values and attributes["axis"] == 1 and len(node.input) == 3
        else:
            is_known = node.domain == "ollaya" or (of_values and kind in ("Add", "Identity"))
        if not is_known:
            return False
        values.update(node.output)
    return True


def _assign_slots(nodes: list[onnx.NodeProto], given: list[str], results: set[str]) -> dict[str, int]:
    """A value takes the slot that fell free last, which is still in the cache."""
    unused = count()
    slots = {"": -1} | dict(zip(given, unused, strict=False))
    kept = {*slots, *results}
    last_use = {name: index for index, node in enumerate(nodes) for name in (*node.output, *node.input)}
    free: list[int] = []
    for index, node in enumerate(nodes):
        slots |= {name: free.pop() if free else next(unused) for name in node.output}
        names = dict.fromkeys([*node.input, *node.output])
        free += [slots[name] for name in names if last_use[name] == index and name not in kept]
    return slots


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _array(tensor: onnx.TensorProto, mapped: NDArray[np.uint8]) -> NDArray[Any]:
    if not (place := {entry.key: entry.value for entry in tensor.external_data}):
        return numpy_helper.to_array(tensor)
    return np.ndarray(tensor.dims, helper.tensor_dtype_to_np_dtype(tensor.data_type), mapped, int(place["offset"]))
