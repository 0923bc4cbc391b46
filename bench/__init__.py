"""Measurements beside bogofilter and Rspamd. docs/benchmarks.md has the methods and the figures."""
