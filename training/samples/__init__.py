"""Rows to learn from, read from the log: watches for the retriever, and labelled impressions for the ranker."""

from nextwatch.training.samples.rows import (
    CLICKED,
    OUTCOMES,
    OWN,
    POSITION,
    RECEIVED,
    REQUEST,
    SECONDS,
    SEEN,
    WEIGHT,
    Samples,
)
from nextwatch.training.samples.source import NO_WATCHES, SampleSource, request_keys

__all__ = [
    "CLICKED",
    "NO_WATCHES",
    "OUTCOMES",
    "OWN",
    "POSITION",
    "RECEIVED",
    "REQUEST",
    "SECONDS",
    "SEEN",
    "WEIGHT",
    "SampleSource",
    "Samples",
    "request_keys",
]
