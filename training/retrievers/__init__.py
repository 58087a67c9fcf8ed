"""Candidate generation."""

from typing import TYPE_CHECKING, Any

from nextwatch.training.retrievers.base import RetrieverModel

if TYPE_CHECKING:
    from nextwatch.training.retrievers.registry import RETRIEVERS

__all__ = ["RETRIEVERS", "RetrieverModel"]


def __getattr__(name: str) -> Any:
    """The networks load torch, which `evaluate` does not need for its baseline."""
    if name != "RETRIEVERS":
        raise AttributeError(name)
    from nextwatch.training.retrievers.registry import RETRIEVERS

    return RETRIEVERS
