"""A pretend GPU, for machines that have none."""

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

GPU = torch.device("cuda", 0)

# These take their tensors from anywhere.
_ACROSS = {"copy_", "_has_compatible_shallow_copy_type", "_parse_to", "__set__"}


class PretendGPU(TorchFunctionMode):
    """Within it, tensors can be moved to `GPU`. They are still computed on the processor, but under CUDA's rules.

    The mark is on a tensor's storage, so views, `.data` and parameters share it. It sees the calls that Python makes:
    it runs no CUDA kernel, and does not look inside `backward`.
    """

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            return _attribute(function, *args)
        if name in ("to", "cpu", "as_tensor", "tensor"):
            return _moved(function, args, kwargs)
        tensors = list(_tensors([*args, *kwargs.values()]))
        is_there = any(map(is_on_gpu, tensors))
        if name in _ACROSS:
            return function(*args, **kwargs)
        if is_there:
            _check(name, args, tensors)
        if kwargs.get("device") is not None:
            is_there, kwargs["device"] = torch.device(kwargs["device"]).type == GPU.type, "cpu"
        if is_there and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*args, **kwargs)
        return _marked(result) if is_there else result


def is_on_gpu(tensor):
    return hasattr(_storage(tensor), "is_on_gpu")


def _attribute(getter, tensor):
    value = getter(tensor)
    if not is_on_gpu(tensor):
        return value
    return GPU if isinstance(value, torch.device) else _marked(value)


def _moved(function, args, kwargs):
    source, *rest = args
    was_there = isinstance(source, Tensor) and is_on_gpu(source)
    is_there = was_there and function.__name__ != "cpu"
    for place in (*rest, kwargs.get("device")):
        if isinstance(place, Tensor | torch.device | str):
            is_there = is_on_gpu(place) if isinstance(place, Tensor) else torch.device(place).type == GPU.type
    rest = ["cpu" if isinstance(place, torch.device | str) else place for place in rest]
    result = function(source, *rest, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
    result = result if is_there == was_there else result.clone()
    return _marked(result) if is_there else result


def _check(name, args, tensors):
    """For a call with a tensor on the GPU."""
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert a tensor on the GPU to numpy")
    if name in ("__getitem__", "__setitem__") and is_on_gpu(args[0]):
        tensors = list(_tensors(args[2:]))
    elif any(isinstance(value, np.ndarray) for value in args):
        raise TypeError(f"{name}: a tensor on the GPU met an array")
    if any(tensor.ndim and not is_on_gpu(tensor) for tensor in tensors):
        raise RuntimeError(f"{name}: expected all tensors to be on the same device")
    if name in ("matmul", "addmm", "linear") and not tensors[0].is_floating_point():
        raise RuntimeError(f"{name}: CUDA multiplies no matrices of integers")
    if name == "_fused_adamw_":
        for alike in zip(*args[:4], strict=True):
            if any(tensor.dtype != args[0][0].dtype or not tensor.is_contiguous() for tensor in alike):
                raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs must have the same dtype and layout")


def _marked(value):
    for tensor in _tensors([value]):
        _storage(tensor).is_on_gpu = True
    return value


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
