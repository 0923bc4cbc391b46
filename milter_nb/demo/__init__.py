"""`make demo`: made-up mail through the real daemon."""
