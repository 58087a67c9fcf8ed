"""Samples, models and evaluation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextwatch.training.comparison.running import compare
    from nextwatch.training.evaluation import evaluate
    from nextwatch.training.pipeline import train
    from nextwatch.training.refreshing import daily

__all__ = ["compare", "daily", "evaluate", "train"]

_MODULES = {"compare": "comparison.running", "daily": "refreshing", "evaluate": "evaluation", "train": "pipeline"}


def __getattr__(name: str) -> Any:
    """These load torch, which the rest of the package should not have to wait for."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
