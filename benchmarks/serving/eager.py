"""An exported network as eager torch: one torch call for each node of its ONNX graph, on the same weights."""

from functools import partial, reduce

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional


def load(path, tables):
    """A function from named tensors to the network's output. What depends on no input is computed here, once.

    `tables` are the weights that the graph takes as inputs.
    """
    graph = onnx.load(path).graph
    constants = {weight.name: _tensor(weight) for weight in graph.initializer} | tables | {"": None}
    steps = []
    for node in graph.node:
        if node.op_type not in OPERATORS:
            raise NotImplementedError(f"{path} uses {node.op_type}. Add it to OPERATORS.")
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        step = partial(OPERATORS[node.op_type], **attributes), list(node.input), list(node.output)
        if constants.keys() >= set(node.input):
            _run([step], constants)
        else:
            steps.append(step)
    output = graph.output[0].name
    return torch.inference_mode()(lambda inputs: _run(steps, constants | inputs)[output])


def _run(steps, values):
    for operator, inputs, outputs in steps:
        result = operator(*(values[name] for name in inputs))
        values.update(zip(outputs, result if isinstance(result, tuple) else [result], strict=True))
    return values


def _tensor(proto):
    return torch.tensor(numpy_helper.to_array(proto))


def _cast(x, to, saturate=1):
    return x.to(getattr(torch, helper.tensor_dtype_to_np_dtype(to).name))


def _divide(a, b):
    return a.div(b, rounding_mode=None if a.is_floating_point() else "trunc")


def _gemm(a, b, c=None, alpha=1.0, beta=1.0, transB=0):
    return functional.linear(a, b if transB else b.T, c)


def _layer_norm(x, scale, bias=None, axis=-1, epsilon=1e-5):
    return functional.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def _reduction(function):
    def reduced(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        axes = range(x.ndim) if axes is None else torch.as_tensor(axes).tolist()
        return function(x, dim=tuple(axes), keepdim=bool(keepdims))

    return reduced


def _reshape(x, shape, allowzero=0):
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(shape.tolist())])


def _slice(x, starts, ends, axes=None, steps=None):
    index = [slice(None)] * x.ndim
    for place, axis in enumerate(range(len(starts)) if axes is None else axes.tolist()):
        index[axis] = slice(int(starts[place]), int(ends[place]), None if steps is None else int(steps[place]))
    return x[tuple(index)]


_SAME_IN_TORCH = "Abs Add Erf Exp Greater IsNaN Less Log MatMul Mul Neg Pow Relu Sigmoid Sign Sqrt Sub Tanh Where"

OPERATORS = {
    **{name: getattr(torch, name.lower()) for name in _SAME_IN_TORCH.split()},
    "And": torch.logical_and,
    "Cast": _cast,
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Constant": lambda value: _tensor(value),
    "ConstantOfShape": lambda shape, value: _tensor(value)[0].expand(shape.tolist()),
    "CumSum": lambda x, axis: x.cumsum(int(axis), dtype=x.dtype),
    "Div": _divide,
    "Equal": torch.eq,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.flatten(axis).flatten(0, axis - 1),
    "Gather": lambda x, index, axis=0: x[(slice(None),) * (axis % x.ndim) + (index,)],
    "Gemm": _gemm,
    "GreaterOrEqual": torch.ge,
    "Identity": lambda x: x,
    "LayerNormalization": _layer_norm,
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Range": torch.arange,
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Reshape": _reshape,
    "Shape": lambda x: torch.tensor(x.shape),
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Softplus": functional.softplus,
    "Split": lambda x, sizes, axis=0: x.split(sizes.tolist(), axis),
    "Squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: reduce(torch.unsqueeze, sorted(axes.tolist()), x),
}
