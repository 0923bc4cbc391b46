"""Build a starter model from labelled mail."""
