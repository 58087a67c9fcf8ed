"""The feature log: its `writer`, its `layout` on disk, and the `audit` that computes it again offline."""
