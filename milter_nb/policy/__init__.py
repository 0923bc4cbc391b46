"""Scores, lists and the envelope to one verdict and its header edits. Nothing here does I/O."""
