"""Running an exported model. Neither format can hold code."""

import os
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nextwatch.store.models.inputs import NUMBERS, Batch
from nextwatch.store.models.trees import Forest

# ONNX Runtime reads this when it is imported, and otherwise reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Format = Literal["onnx", "lightgbm"]
# It gives each of the model's outputs.
Predict = Callable[[Batch], list[NDArray[Any]]]
# Between the boosters of a tree model, which has one for each of its logits.
BOOSTER_SEPARATOR = "\0"

_LARGE_TABLE_BYTES = 2**24


def load(format: Format, content: bytes) -> Predict:
    return _load_onnx(content) if format == "onnx" else _load_lightgbm(content)


def detach_tables(format: Format, content: bytes) -> tuple[bytes, Batch]:
    """The model with its large weights made inputs, and those weights by name, to pass with every batch.

    ONNX Runtime uses an input where it lies. It would copy a weight into each worker, and stall it meanwhile.
    """
    if format != "onnx" or len(content) < _LARGE_TABLE_BYTES:
        return content, {}
    import onnx

    model, tables = onnx.load_from_string(content), {}
    for place, weight in reversed(list(enumerate(model.graph.initializer))):
        if (table := onnx.numpy_helper.to_array(weight)).nbytes >= _LARGE_TABLE_BYTES:
            tables[weight.name] = table
            model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, table.shape))
            del model.graph.initializer[place]
    return model.SerializeToString(), tables


def _load_onnx(content: bytes) -> Predict:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A request is too small to share out, and idle threads would spin on the cores of other workers.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    names = [node.name for node in session.get_inputs()]
    return lambda batch: session.run(None, {name: batch[name] for name in names})


def _load_lightgbm(content: bytes) -> Predict:
    forest = Forest(content.decode().split(BOOSTER_SEPARATOR))
    # A last column that a batch lacks is the position, where 0 is the usual one.
    return lambda batch: [forest.predict(flatten(batch))]


def flatten(batch: Batch) -> NDArray[np.float32]:
    """One matrix for trees: the numbers, then the last item of each text feature as a category."""
    rows = len(batch[NUMBERS])
    categories = [np.broadcast_to(texts[:, -1:], (rows, 1)) for name, texts in batch.items() if name != NUMBERS]
    return np.hstack([batch[NUMBERS], *categories], dtype=np.float32, casting="unsafe")
