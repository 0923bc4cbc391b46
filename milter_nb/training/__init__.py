"""Where lessons come from, which mail counts as one, and compiling and publishing them."""
