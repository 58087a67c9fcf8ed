"""Samples, models and evaluation."""
