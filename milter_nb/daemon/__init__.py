"""The milter: a supervisor, and a worker process for each core."""
