"""The Feast plug-ins that `feature_store.yaml` names."""
