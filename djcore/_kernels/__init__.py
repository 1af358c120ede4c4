"""Typed kernels over the C primitives, and the threads that run them."""

from .arrays import Array
from .threads import ThreadPool, check_jobs, n_chunks, slices, split, thread_count
