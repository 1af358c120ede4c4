"""Benchmarks: djcore beside its peers, in one run."""
