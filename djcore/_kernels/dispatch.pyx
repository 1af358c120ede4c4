"""Picks the instruction set whose primitives the kernels call."""

import os
import warnings

cdef extern from "primitives.h" nogil:
    int dj_best_isa()
    const dj_primitives *dj_primitives_for(int isa, int is_double)

NAMES = ("baseline", "avx2", "avx512")

cdef int active = dj_best_isa()


cdef const dj_primitives *primitives(size_t itemsize) noexcept nogil:
    return dj_primitives_for(active, itemsize == sizeof(double))


def available():
    return NAMES[: dj_best_isa() + 1]


def current():
    return NAMES[active]


def cap(name):
    global active
    active = min(<int>NAMES.index(name), dj_best_isa())


requested = os.environ.get("DJCORE_ISA", "").strip().lower()
if requested in NAMES:
    cap(requested)
elif requested:
    warnings.warn(f"DJCORE_ISA={requested!r} is ignored: it must be one of {', '.join(NAMES)}.")
