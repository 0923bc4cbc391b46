"""What the daemon has done, and what became of that mail."""
