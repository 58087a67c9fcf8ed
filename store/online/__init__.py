"""The current state of every stored feature, in a key-value store."""
