"""Arguments, wiring and output. A command's module is imported only when it runs."""
