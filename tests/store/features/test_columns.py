from datetime import UTC

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextwatch.store.errors import NextwatchError
from nextwatch.store.features import columns

numbers, texts = st.floats(allow_nan=False), st.text("a猫' ", max_size=2)
times = st.datetimes(timezones=st.just(UTC))
VALUES = {
    "int64": st.integers(-(2**63), 2**63 - 1),
    "bool": st.booleans(),
    "float64": st.none() | numbers,
    "time": st.none() | times,
    "text": st.none() | texts,
    "text[]": st.lists(texts, max_size=3),
    "float64[]": st.lists(numbers, max_size=3),
    "time[]": st.lists(times, max_size=3),
}


@pytest.mark.parametrize("dtype", VALUES)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(data=st.data())
def test_values_come_back_from_columns_as_they_went_in(dtype, data):
    batches = data.draw(st.lists(st.lists(VALUES[dtype], max_size=4), min_size=1, max_size=3))
    column = columns.concatenate([columns.from_arrow(pa.array(b, columns.arrow_type(dtype)), dtype) for b in batches])
    values = [value for batch in batches for value in batch]
    assert columns.dtype_of(column) == dtype
    assert columns.to_arrow(column) == pa.array(values, columns.arrow_type(dtype))
    assert columns.to_list(column, len(values)) == values


def test_every_nan_gets_the_same_bits():
    nans = np.array([0x7FF8000000000001, 0xFFF8000000000000], np.uint64).view(np.float64)
    assert columns.canonical(nans).tobytes() == np.full(2, np.nan).tobytes()


def test_an_integer_cannot_be_missing():
    with pytest.raises(NextwatchError, match="boost must hold int64 values: a value is missing"):
        columns.from_values("boost", [1, None], "int64")
