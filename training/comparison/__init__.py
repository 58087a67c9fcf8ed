"""Training several rankers on one split: to show them side by side, or to keep the best."""
