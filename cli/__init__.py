"""The nextwatch command."""
