"""The event log, the feature store and the model registry. Start at `workspace` and `feature_store`.

- Data comes in by `ingest`, lies in the `log` as `tables` lays out, and leaves by `erasure` and its `tombstones`.
- `declare`, `plugins` and `applying` take features from Feast. `features` computes them, in `shards` if need be, and
  `online` keeps them current.
- Others read the log as a `catalogue` of videos, a `census`, and the `attribution` of outcomes to impressions.
- Training and serving meet at `models` and `experiments`, the feature log (`served`), and what `check` and `daily`
  leave (`checked`, `runs`).
- The other modules are what all of these stand on, such as the `clock`, `files`, `locks` and `metadata`.
"""
