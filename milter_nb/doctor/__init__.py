"""Check a whole installation, and name the fix for each fault."""
