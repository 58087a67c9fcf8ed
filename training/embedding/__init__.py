"""Titles and thumbnails through pretrained models, into a column of the videos."""

from nextwatch.training.embedding.embedder import Embedder, EmbedReport

__all__ = ["EmbedReport", "Embedder"]
