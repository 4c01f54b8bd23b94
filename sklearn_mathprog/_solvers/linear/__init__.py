"""The algorithms for the standard form of `_programs.linear`."""
