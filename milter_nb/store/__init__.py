"""Lessons and published models: all SQL, and the model files that the daemon maps."""
