"""Samples, models and evaluation."""

from nextwatch.training.pipeline import train

__all__ = ["train"]
