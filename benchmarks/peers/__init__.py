"""Adapters for the tools that the benchmarks compare with."""
