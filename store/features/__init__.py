"""What a feature is, and how its value is computed."""
