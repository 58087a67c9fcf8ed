"""The event log, the feature store and the model registry."""
