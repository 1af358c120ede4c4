"""Typed kernels over the C primitives, and the threads that run them."""
