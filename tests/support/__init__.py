"""Throwaway sites and servers, for the tests and the benchmarks. Everything listens on loopback."""
