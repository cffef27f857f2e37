"""An ONNX graph under construction."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._support import Array, Floats, require

onnx = require("onnx", extra="onnx")


def _cast(array: Array, dtype: Any) -> Array:
    with np.errstate(over="ignore"):
        result = array.astype(dtype)
    if result.dtype.kind == "f" and (np.isinf(result) & np.isfinite(array)).any():
        raise ValueError("The model has numbers beyond the range of float32. Use float64.")
    return result


class Graph:
    """Nodes and constants, with arithmetic in ``dtype``. A tensor is known by its name."""

    def __init__(self, dtype: type, opset: int, prefix: str) -> None:
        self.dtype, self.opset, self._prefix = dtype, opset, prefix
        self.element_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def constant(self, value: Any, dtype: Any = None) -> str:
        """Add a constant, by default in the type of the arithmetic."""
        stored = _cast(np.asarray(value), dtype or self.dtype)
        self.constants.append(onnx.numpy_helper.from_array(stored, next(self._names)))
        return str(self.constants[-1].name)

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node and return its output. An input that is not a name becomes a constant."""
        name = name or next(self._names)
        tensors = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(onnx.helper.make_node(operator, tensors, [name], name, **attributes))
        return name

    def reduce(self, operator: str, x: str, keep: bool = False) -> str:
        """Reduce the last axis."""
        if operator == "ReduceSum" or self.opset >= 18:
            return self(operator, x, self.constant([-1], np.int64), keepdims=keep)
        return self(operator, x, axes=[-1], keepdims=keep)

    def parts(self, values: Floats) -> list[Floats]:
        """Return numbers that add up to these, so that float32 can subtract them without loss."""
        rounded = _cast(values, self.dtype)
        return [rounded] if (rounded == values).all() else [rounded, values - rounded]

    def each_class(self, x: str, score: Callable[..., str], *stacks: Floats) -> str:
        """Return (n, K): ``score(graph, x, *entries)`` for the K entries of the stacks.

        It is a loop, so that no tensor has n x K x d cells.
        """
        body = Graph(self.dtype, self.opset, f"{next(self._names)}_")
        inputs = [next(body._names) for _ in (x, *stacks)]
        outputs = [body("Identity", inputs[0]), score(body, *inputs)]
        shapes: list[Any] = [
            [None, None],
            *(stack.shape[1:] for stack in stacks),
            [None, None],
            [None],
        ]
        tensors = list(map(self.tensor, inputs + outputs, shapes))
        loop = onnx.helper.make_graph(
            body.nodes, body._prefix, tensors[:-2], tensors[-2:], body.constants
        )
        scores = self("Scan", x, *stacks, body=loop, num_scan_inputs=len(stacks))
        self.nodes[-1].output.insert(0, next(self._names))  # The rows, as they went in.
        return self("Transpose", scores, perm=[1, 0])

    def tensor(self, name: str, shape: list[Any]) -> Any:
        """Describe an input or an output in the type of the arithmetic."""
        return onnx.helper.make_tensor_value_info(name, self.element_type, shape)
