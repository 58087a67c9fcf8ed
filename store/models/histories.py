"""Running a model of users on many rows: each distinct row once, with little padding, on every core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nextwatch.store.models.inputs import NUMBERS, PADDING, Batch, take

# A history's encoder holds several vectors for each watch of each row, which is some 80 kB a row.
_CHUNK_ROWS = 128
# A serving worker has fewer rows than this, and keeps to its own core.
_ROWS_A_THREAD = 8192


def run(model: Callable[[Batch], NDArray[np.float32]], batch: Batch) -> NDArray[np.float32]:
    """What `model(batch)` gives, to rounding. A user's rows are mostly the same from one watch to the next."""
    if len(batch[NUMBERS]) == 1:
        return model(batch)
    kinds = _kinds(batch := _unpadded(batch))
    distinct = take(batch, np.unique(kinds, return_index=True)[1])
    # Padding is 0, and a number says nothing of a row's length.
    lengths = sum(np.count_nonzero(array, axis=1) * (name != NUMBERS) for name, array in distinct.items())
    order = np.argsort(lengths, kind="stable")
    chunks = np.array_split(order, -(-len(order) // _CHUNK_ROWS))
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), len(order) // _ROWS_A_THREAD + 1)) as threads:
        results = np.concatenate(list(threads.map(lambda rows: model(_unpadded(take(distinct, rows))), chunks)))
    return results[order.argsort()[kinds]]


def _kinds(batch: Batch) -> NDArray[np.int32]:
    """A number for each row, from 0, which rows with the same bytes share."""
    rows = len(batch[NUMBERS])
    content = np.hstack([array.view(np.int32) for array in batch.values() if len(array) == rows])
    whole = pa.Array.from_buffers(pa.binary(content[0].nbytes), rows, [None, pa.py_buffer(content)])
    return np.asarray(whole.dictionary_encode().indices)


def _unpadded(batch: Batch) -> Batch:
    """Each list without the leading places that no row fills. It keeps at least one."""
    is_filled = {name: (array[:, :-1] != PADDING).any(axis=0) for name, array in batch.items() if name != NUMBERS}
    return batch | {name: batch[name][:, np.append(own, True).argmax() :] for name, own in is_filled.items()}
