"""The `int16` and `int8` lowerings, onto the operators of `csrc/operators.c`.

Each operator treats a token, or a row of tokens, on its own and in a fixed order. So a row's result has the same bits
in any batch and on any number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya._native import kernels
from ollaya.engines.graph import Activation, Attend, Graph, Relative, Value
from ollaya.engines.weights import Tensor, Weights, broken

ACTIVATIONS = (None, "gelu", "gelu_tanh", "relu", "silu", "tanh")  # in the order of `ol_activation`


class Format(NamedTuple):
    bits: int
    block: int  # 32-bit words that share a scale. At 16 bits the rounding error grows as the root of this.


USUAL = {"int16": Format(16, 256), "int8": Format(8, 256)}
DELICATE = {"int16": Format(16, 16), "int8": Format(16, 256)}


class IntegerGraph(Graph):
    def __init__(self, weights: Weights, precision: str, data: BinaryIO | None) -> None:
        super().__init__(weights, precision, data)
        # A norm quantises its result while that is still in the cache.
        self._quantized: dict[tuple[Value, Format], Value] = {}
        self._lanes = self.input("lanes")

    @property
    def _format(self) -> Format:
        return (DELICATE if self.delicate else USUAL)[self.precision]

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
        width, code = weight.shape[0], ACTIVATIONS.index(activation)
        offset = self.parameter(bias) if bias else None
        if exact:
            y = self.op("ollaya.Dense", self._lanes, x, self.parameter(weight), offset, width=width, activation=code)
            y = self.op("Mul", y, self.linear(x, times, exact=True)) if times else y
            return self.add(y, residual) if residual else y

        def packed() -> Iterator[NDArray[np.uint8]]:
            matrices = [matrix.read() for matrix in (weight, times) if matrix]
            if not all(np.isfinite(matrix).all() for matrix in matrices):
                raise broken("the checkpoint holds weights that are not finite numbers; save it again")
            yield kernels.pack(*self._format, *map(np.ascontiguousarray, matrices))

        size = kernels.packed_size(*self._format, width, x.width, times is not None)
        form = self._format._asdict()
        rows = self._quantized.get((x, self._format)) or self.op("ollaya.Quantize", self._lanes, x, **form)
        inputs = self._lanes, x, rows, self.external([size], np.uint8, packed()), offset, residual
        sizes = form | {"columns": width, "gated": int(times is not None)}
        return self.op("ollaya.Product", *inputs, width=width, activation=code, **sizes)

    def norm(self, x: Value, gain: Tensor, bias: Tensor | None = None, *, eps: float, rms: bool = False) -> Value:
        inputs = self._lanes, x, self.parameter(gain), self.parameter(bias) if bias else None
        settings = self._format._asdict() | {"epsilon": float(eps), "rms": int(rms)}
        rows, y = self.ops("ollaya.Norm", *inputs, outputs=2, width=x.width, **settings)
        self._quantized[y, self._format] = rows
        return y

    def attention(self, q: Value, k: Value, v: Value, how: Attend) -> Value:
        prefix = "read_" if how.reads else ""
        bounds = self.input("offsets"), self.input(f"{prefix}offsets"), self.input(f"{prefix}positions")
        rope = (how.rope.cos, how.rope.sin) if how.rope else (None, None)
        relative = self._relative(how.relative, how.heads) if how.relative else ()
        return self.op(
            "ollaya.Attention",
            *(self._lanes, q, k, v, *bounds, *rope, *relative),
            width=q.width,
            heads=how.heads,
            scale=how.scale or (q.width // how.heads) ** -0.5,
            causal=int(how.causal),
            window=how.window,
        )

    def _relative(self, relative: Relative, heads: int) -> tuple[Value, Value, Value]:
        count, width = relative.keys.shape
        head, padded = width // heads, count + kernels.RELATIVE_PADDING

        def by_head(table: Tensor) -> Value:
            extra = (0, 0), (0, padded - count)
            return self.parameter(
                table.map(lambda t: np.pad(t.T, extra).reshape(heads, head, padded), heads, head, padded)
            )

        return relative.buckets, by_head(relative.keys), by_head(relative.queries)
