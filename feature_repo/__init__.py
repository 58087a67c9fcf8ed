"""The Feast definitions that `nextwatch init` copies into a workspace."""
