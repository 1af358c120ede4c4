"""Typed kernels over the C primitives, and the threads that run them."""

from .arrays import Array
from .threads import (
    ThreadPool,
    check_jobs,
    current_pool,
    n_chunks,
    parallel_map,
    parallel_partitions,
    slices,
    split,
    thread_count,
)
