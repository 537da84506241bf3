"""The lowering to torch, with which fine-tuning trains a network. It needs the `finetune` extra, and serves nothing."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch.nn import functional

from ollaya.backends.onnx.floating import HIDDEN
from ollaya.backends.onnx.graph import Activation, Attend, Graph, Value
from ollaya.backends.onnx.rows import Integers, pack
from ollaya.backends.onnx.weights import Tensor, Weights
from ollaya.schema.errors import OllayaError

_ACTIVATIONS: dict[Activation | None, Callable[[torch.Tensor], torch.Tensor]] = {
    None: lambda x: x,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}
_OPERATORS: dict[str, Callable[..., torch.Tensor]] = {
    "Add": torch.add,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Gather": lambda table, indices: table[indices],
}


@contextmanager
def training_on(asked: str, threads: int) -> Iterator[str]:
    """Gives torch's device for an OLLAYA_DEVICE. It seeds torch, and afterwards leaves it as the caller had it."""
    on_gpu = asked.startswith(("auto", "cuda")) and torch.cuda.is_available()
    device, before = (asked.replace("auto", "cuda") if on_gpu else "cpu"), torch.get_num_threads()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count()) if on_gpu else []), torch.enable_grad():
            torch.set_num_threads(threads)
            (torch.manual_seed if on_gpu else torch.default_generator.manual_seed)(0)
            yield device
    except torch.OutOfMemoryError:
        raise OllayaError(
            "INTERNAL", "the GPU has too little free memory; free some, or set OLLAYA_DEVICE=cpu"
        ) from None
    finally:
        torch.set_num_threads(before)


class _Step(NamedTuple):
    compute: Callable[..., torch.Tensor]
    inputs: Sequence[Value | None]
    output: str


class TorchGraph(Graph):
    """The products' and the norms' tensors can be trained, where they are stored as they are used.

    Embedding tables cannot: the rows that had changed would tell which words the training texts have.
    """

    def __init__(self, weights: Weights, device: str = "cpu") -> None:
        super().__init__(weights, "fp32", None)
        self.device = torch.device(device)
        self.bfloat16 = _has_bfloat16(self.device)  # for the products, which it makes two or three times as fast
        self.dropout = 0.0  # before each residual sum
        self.trainable: dict[Tensor, torch.Tensor] = {}
        self._arrays: dict[str, torch.Tensor] = {}
        self._steps: list[_Step] = []
        self._results: dict[str, str] = {}
        self._tensors_of: dict[Value, list[Any]] = {}  # of each product

    def run(self, rows: Sequence[Integers]) -> dict[str, torch.Tensor]:
        feeds = pack(rows, [(0,)] * len(rows))
        values = self._arrays | {name: torch.tensor(feeds[name], device=self.device) for name in self._inputs}
        with torch.autocast(self.device.type, torch.bfloat16, self.bfloat16):
            for compute, inputs, output in self._steps:
                values[output] = compute(*(x and values[x.name] for x in inputs))
        return {name: values[value].float() for name, value in self._results.items()}

    def save(self, folder: Path) -> tuple[Path, ...]:
        """Copies of the checkpoint's files, with the trained values in place of the first ones."""
        copies = {path: shutil.copyfile(path, folder / str(n)) for n, path in enumerate(self.weights.files)}
        for tensor, values in self.trainable.items():
            assert tensor.place
            with copies[tensor.place[0]].open("r+b") as file:
                file.seek(tensor.place[1])
                file.write(values.detach().cpu().numpy().astype(tensor.dtype).tobytes())
        return tuple(copies.values())

    def linear(
        self,
        x: Value,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        activation: Activation | None = None,
        times: Tensor | None = None,
        residual: Value | None = None,
        exact: bool = False,
    ) -> Value:
        def compute(x: Any, weight: Any, bias: Any, times: Any, residual: Any) -> Any:
            y = _ACTIVATIONS[activation](functional.linear(x, weight, bias))
            y = y if times is None else y * functional.linear(x, times)
            return y if residual is None else residual + functional.dropout(y, self.dropout)

        y = self._step(compute, x, *map(self._trained, (weight, bias, times)), residual, width=weight.shape[0])
        self._tensors_of[y] = [each for each in (weight, bias) if each in self.trainable]
        return y

    def norm(self, x: Value, gain: Tensor, bias: Tensor | None = None, *, eps: float, rms: bool = False) -> Value:
        assert not rms
        compute = partial(_layer_norm, eps=eps)
        return self._step(compute, x, self._trained(gain), self._trained(bias), width=x.width)

    def attention(self, q: Value, k: Value, v: Value, how: Attend) -> Value:
        """Pads the rows to `[rows, heads, longest, head]`, attends, and packs them again."""
        assert not (how.causal or how.reads)
        scale, slots = how.scale or (q.width // how.heads) ** -0.5, self.input("slots")
        if how.relative:  # its tables were computed from these, so they must stay as they are
            for tensor in self._tensors_of[q] + self._tensors_of[k]:
                self.trainable.pop(tensor).requires_grad_(False)
        if how.rope:
            q, k = (
                self._step(partial(_turned, how.heads), x, how.rope.cos, how.rope.sin, width=x.width) for x in (q, k)
            )
        q, k, v = (self._step(partial(_padded, how.heads), x, slots, width=x.width) for x in (q, k, v))
        bias = self._step(partial(_mask, how.window), self.input("slot_positions"))
        if how.relative:
            tables = map(self.parameter, (how.relative.keys, how.relative.queries))
            bias = self.add(bias, self._step(partial(_relative, scale), q, k, *tables, how.relative.buckets))
        if how.bias:
            bias = self.add(bias, self._step(_by_distance, self.parameter(how.bias), slots))
        return self._step(partial(_attend, scale), q, k, v, bias, self.input("unslots"), width=q.width)

    def mean(self, x: Value) -> Value:
        return self._step(_mean, x, self.input("slots"), self.input("slot_positions"), width=x.width)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        assert np.dtype(dtype) == np.float32  # which every array is already
        return x

    def op(self, kind: str, *inputs: Value | None, width: int | None = None, **attributes: Any) -> Value:
        assert inputs[0]
        return self._step(partial(_OPERATORS[kind], **attributes), *inputs, width=width or inputs[0].width)

    def output(self, name: str, x: Value, dtype: DTypeLike = np.float32) -> None:
        self._results[name] = x.name

    def constant(self, values: Any, dtype: DTypeLike = np.int64) -> Value:
        return self._held(np.asarray(values, dtype))

    def external(self, shape: Sequence[int], dtype: DTypeLike, chunks: Iterable[NDArray[Any]]) -> Value:
        return self._held(np.concatenate([np.asarray(chunk, np.float32) for chunk in chunks]).reshape(shape))

    def _held(self, array: NDArray[Any]) -> Value:
        self._arrays[name := f"array_{len(self._arrays)}"] = torch.tensor(array, device=self.device)
        return Value(name, array.shape[-1])

    def _trained(self, tensor: Tensor | None) -> Value | None:
        value = self.parameter(tensor) if tensor else None
        if tensor and value and tensor.place:
            self.trainable[tensor] = self._arrays[value.name].requires_grad_()
        return value

    def _step(self, compute: Callable[..., torch.Tensor], *inputs: Value | None, width: int = 0) -> Value:
        self._steps.append(_Step(compute, inputs, name := f"step_{len(self._steps)}"))
        return Value(name, width)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _layer_norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor | None, eps: float) -> torch.Tensor:
    return functional.layer_norm(x, gain.shape, gain, bias, eps)


def _turned(heads: int, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    (first, second), cos, sin = x.view(len(x), heads, 2, -1).unbind(2), cos[:, None], sin[:, None]
    return torch.stack([first * cos - second * sin, second * cos + first * sin], 2).flatten(1).to(x.dtype)


def _padded(heads: int, x: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
    return x.index_select(0, slots.flatten()).view(*slots.shape, heads, -1).transpose(1, 2)


def _distances(longest: int, device: torch.device) -> torch.Tensor:
    """[queries, keys]: i - j."""
    places = torch.arange(longest, device=device)
    return places[:, None] - places


def _mask(window: int, positions: torch.Tensor) -> torch.Tensor:
    visible = (positions >= 0)[:, None, None]
    if window:
        visible = visible & (_distances(positions.shape[1], positions.device).abs() <= window)
    return torch.where(visible, 0.0, HIDDEN)


def _relative(
    scale: float, q: torch.Tensor, k: torch.Tensor, keys: torch.Tensor, queries: torch.Tensor, buckets: torch.Tensor
) -> torch.Tensor:
    rows, heads, longest, _ = q.shape
    index = buckets[_distances(longest, q.device) + len(buckets) // 2]
    first, last = int(index.min()), int(index.max())
    index = (index - first).expand(rows, heads, -1, -1)
    keys, queries = (torch.unflatten(table[first : last + 1].T, 0, (heads, -1)) for table in (keys, queries))
    return scale * ((q @ keys).gather(3, index) + (k @ queries).transpose(2, 3).gather(2, index))


def _by_distance(table: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
    return table[:, table.shape[1] // 2 - _distances(slots.shape[1], slots.device)]


def _attend(
    scale: float, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, bias: torch.Tensor, unslots: torch.Tensor
) -> torch.Tensor:
    with torch.autocast(q.device.type, enabled=False):  # PERF: on a CPU, its gradient is slower in bfloat16
        y = functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), bias.float(), scale=scale)
    return y.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, unslots)


def _mean(x: torch.Tensor, slots: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    used = (positions >= 0)[:, :, None]
    return (x.index_select(0, slots.flatten()).view(*slots.shape, -1) * used).sum(1) / used.sum(1)
