"""Naive Bayes: counts, fitting and the compiled model. numpy only, and no I/O."""
