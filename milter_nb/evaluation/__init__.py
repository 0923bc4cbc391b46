"""Measure settings on mail that the model has not learned. The live model is never touched."""
