"""Bytes to what a reader would see, and that to features. No I/O."""
