"""Builds an ONNX graph from arithmetic that reads like numpy.

A node runs its graph once, on cold caches. Each operation then costs one or two microseconds,
however small it is, and so do 10 kB of weights. Graphs are written to have few of both.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, compose, helper, numpy_helper

from fermwatch_device.samples import Floats

OPSET, IR_VERSION = 18, 8  # old enough for every onnxruntime that Fermwatch accepts
MAX_FOLDED = 2000  # weights; up to this size, one matrix is quicker than two in a row


class LinearStep(NamedTuple):
    source: "Tensor"
    weights: Floats
    offset: Floats


class Tensor:
    """A value in a graph. Constants that it meets in arithmetic take its type."""

    def __init__(self, graph: "Graph", name: str, dtype: type[np.generic]) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype
        self._made_by: LinearStep | None = None

    def op(self, kind: str, *others: "Tensor | ArrayLike", **attributes: Any) -> "Tensor":
        """Any ONNX operator. Integer arrays and tuples stay integers, for axes and indices."""
        names = [self.name, *(self._operand(other) for other in others)]
        dtype = np.bool_ if kind == "Equal" else self.dtype
        result = Tensor(self.graph, f"t{len(self.graph.nodes)}", dtype)
        self.graph.nodes.append(helper.make_node(kind, names, [result.name], **attributes))
        return result

    def cast(self, dtype: type[np.generic]) -> "Tensor":
        if dtype is self.dtype:
            return self
        result = self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return Tensor(self.graph, result.name, dtype)

    def affine(self, weights: ArrayLike, offset: ArrayLike = 0.0) -> "Tensor":
        """`self @ weights + offset` in one node. Small steps in a row are folded into one."""
        matrix = np.asarray(weights, float)
        shift = np.full(matrix.shape[1], offset, float)
        if (last := self._made_by) and len(last.weights) * len(shift) <= MAX_FOLDED:
            return last.source.affine(last.weights @ matrix, last.offset @ matrix + shift)
        result = self.affine_onto(matrix, shift) if shift.any() else self._product(matrix)
        result._made_by = LinearStep(self, matrix, shift)
        return result

    def affine_onto(self, weights: ArrayLike, base: "Tensor | Floats") -> "Tensor":
        """`self @ weights + base` in one node."""
        return self._product(np.asarray(weights, float), base)

    def _product(self, weights: Floats, *base: "Tensor | Floats") -> "Tensor":
        """A tall matrix is stored transposed, so that it is read in long runs."""
        if len(weights) > weights.shape[1]:
            return self.op("Gemm", weights.T, *base, transB=1)
        return self.op("Gemm", weights, *base)

    def squared(self) -> "Tensor":
        return self * self

    def columns(self, indices: ArrayLike) -> "Tensor":
        """Those columns. A slice is several times as quick as a gather."""
        wanted = np.asarray(indices)
        if (np.diff(wanted) == 1).all():
            return self.op("Slice", wanted[:1], wanted[-1:] + 1, (1,))
        return self.op("Gather", wanted, axis=1)

    def beside(self, *others: "Tensor") -> "Tensor":
        return self.op("Concat", *others, axis=1) if others else self

    def sum(self) -> "Tensor":
        """Of each row, as a column."""
        return self.op("ReduceSum", (1,))

    def __add__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: "Tensor | ArrayLike") -> "Tensor":
        return self.op("MatMul", other)

    def _operand(self, value: "Tensor | ArrayLike") -> str:
        if isinstance(value, Tensor):
            return value.name
        array = np.asarray(value)
        indices = array.dtype.kind == "i" and array.ndim > 0
        return self.graph.constant(array, np.int64 if indices else self.dtype).name


class Kinks:
    """Functions of one column that are straight between given knots.

    Each is a weighted sum of the column's maxima with those knots, so each takes one node.
    """

    def __init__(self, column: Tensor, knots: ArrayLike) -> None:
        inner = np.unique(np.asarray(knots, float))
        step = np.ptp(inner) or 1.0
        self._points = np.r_[inner[0] - step, inner, inner[-1] + step]
        self._floors = np.r_[-np.inf, inner]
        self._maxima = column.op("Max", self._floors)

    def __call__(self, function: Callable[[Floats], Floats]) -> Tensor:
        """`function` must bend at no other points than the knots."""
        heights = function(self._points)
        bends = np.diff(np.diff(heights) / np.diff(self._points), prepend=0)
        offset = heights[0] - np.maximum(self._points[0], self._floors) @ bends
        return self._maxima.affine(bends[:, None], offset)


class Graph:
    """From `x` to `y`, as `fermwatch.models.card` describes them."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.x = Tensor(self, "x", np.float64)

    def constant(self, value: ArrayLike, dtype: type[np.generic] = np.float64) -> Tensor:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return Tensor(self, name, dtype)

    def include(self, model: onnx.ModelProto, x: Tensor) -> Tensor:
        """The `y` of a finished graph, given `x`."""
        prefix = f"i{len(self.nodes)}_"
        inner = compose.add_prefix_graph(model.graph, prefix)
        self.nodes += [helper.make_node("Identity", [x.name], [f"{prefix}x"]), *inner.node]
        self.constants += inner.initializer
        return Tensor(self, f"{prefix}y", np.float64)

    def finish(self, y: Tensor) -> onnx.ModelProto:
        """Leaves out what `y` does not depend on, since onnxruntime would run that too."""
        needed, nodes = {y.name}, [helper.make_node("Identity", [y.name], ["y"])]
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        graph = helper.make_graph(
            nodes[::-1],
            "fermwatch",
            [helper.make_tensor_value_info("x", TensorProto.DOUBLE, ["rows", self.width])],
            [helper.make_tensor_value_info("y", TensorProto.DOUBLE, ["rows", "columns"])],
            [constant for constant in self.constants if constant.name in needed],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fermwatch"
        )
