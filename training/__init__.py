"""Samples, models and evaluation."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextwatch.training.pipeline import train

__all__ = ["train"]


def __getattr__(name: str) -> Any:
    """`train` loads torch, which the rest of the package should not have to wait for."""
    if name != "train":
        raise AttributeError(name)
    from nextwatch.training.pipeline import train

    return train
