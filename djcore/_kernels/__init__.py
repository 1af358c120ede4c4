"""Typed kernels over the C primitives, and the threads that run them."""

from .arrays import Array
from .threads import ThreadPool, check_jobs, n_pieces, slices, split, thread_count
