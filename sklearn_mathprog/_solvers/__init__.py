"""Convex algorithms, and adapters for general solvers."""
