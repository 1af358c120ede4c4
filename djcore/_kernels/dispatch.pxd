from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t

ctypedef fused real:
    float
    double

ctypedef fused index:
    int32_t
    int64_t

cdef extern from "primitives.h" nogil:
    enum:
        DJ_LINK_CONSTANT, DJ_LINK_EXP, DJ_LINK_SIGMOID, DJ_MOST_PAIRS
        DJ_MOST_LANES, DJ_CHAIN_BATCH, DJ_SCRATCH

    const double DJ_UNREACHED, DJ_LEAST_HELD

    ctypedef struct dj_csr:
        ptrdiff_t n_rows
        const int64_t *indptr
        const void *indices
        int long_indices
        const void *values

    ctypedef struct dj_table_terms:
        int link
        const void *theta
        const void *counts
        const void *base
        const void *copies
        const void *stiffness
        const double *mass
        const double *shift
        const double *log_norm
        double ridge, prior

    ctypedef struct dj_history:
        ptrdiff_t size, stride
        int n_pairs
        void *steps
        void *changes
        const void *scaling
        const void *gradient

    ctypedef struct dj_sweep:
        dj_csr rows
        ptrdiff_t width
        void *theta
        void *intercepts
        void *held
        void *gains
        const void *response
        const void *intercept_response
        const void *margins
        const void *weights
        const void *reach
        const int32_t *classes

    ctypedef struct dj_words:
        ptrdiff_t n, width
        void *theta
        void *response
        void *counts
        const void *totals
        const void *base
        const void *copies
        const void *stiffness
        const double *log_masses
        double ridge

    ctypedef struct dj_chain:
        ptrdiff_t n_states, stride
        const double *transitions
        const double *transposed
        const double *emissions

    ctypedef struct dj_profile:
        ptrdiff_t stride
        const double *transitions
        const double *odds

    ctypedef struct dj_diagonal:
        ptrdiff_t first, last
        const int64_t *letters
        int plain

    ctypedef struct dj_reals:
        ptrdiff_t n_rows, width
        const void *values
        int single, gaps
        const double *centre
        const double *scale
        double farthest

    ctypedef struct dj_dense:
        ptrdiff_t n_rows, n_columns, stride
        const void *values

    ctypedef struct dj_primitives:
        void (*sparse_product)(const dj_csr *, const void *, ptrdiff_t, int, void *) noexcept nogil
        void (*sparse_transposed_product)(
            const dj_csr *, const void *, ptrdiff_t, void *) noexcept nogil
        void (*exp)(const void *, ptrdiff_t, void *) noexcept nogil
        void (*log)(const void *, ptrdiff_t, void *) noexcept nogil
        void (*logsumexp)(const void *, ptrdiff_t, ptrdiff_t, void *) noexcept nogil
        void (*residuals)(
            void *, ptrdiff_t, ptrdiff_t, const double *, const int32_t *, const int32_t *,
            const void *, double, double *) noexcept nogil
        void (*column_sums)(
            const void *, ptrdiff_t, ptrdiff_t, const void *, double *) noexcept nogil
        void (*add_to_rows)(const void *, ptrdiff_t, ptrdiff_t, const void *, void *) noexcept nogil
        void (*row_sums)(const void *, ptrdiff_t, ptrdiff_t, void *) noexcept nogil
        void (*table_partition)(
            int, const void *, ptrdiff_t, ptrdiff_t, const void *, const void *, const void *,
            double *, double *, double *) noexcept nogil
        double (*table_gradient)(
            const dj_table_terms *, ptrdiff_t, ptrdiff_t, void *) noexcept nogil
        void (*lbfgs_step)(
            const dj_history *, const double *, const double *, double, int, const void *,
            void *) noexcept nogil
        void (*lbfgs_update)(const dj_history *, const void *, int, double *) noexcept nogil
        void (*sweep)(const dj_sweep *, const int32_t *, ptrdiff_t, void *) noexcept nogil
        void (*words_step)(const dj_words *, void *) noexcept nogil
        void (*words_settle)(const dj_words *, void *, double *) noexcept nogil
        void (*normal_features)(const dj_reals *, void *, ptrdiff_t) noexcept nogil
        ptrdiff_t lanes
        void (*dense_product)(
            const dj_dense *, const void *, ptrdiff_t, ptrdiff_t, void *) noexcept nogil
        void (*dense_transposed_product)(
            const dj_dense *, const void *, ptrdiff_t, ptrdiff_t, double *) noexcept nogil
        double (*responsibilities)(
            void *, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double *) noexcept nogil
        double (*chain_forward)(
            const dj_chain *, const int32_t *, ptrdiff_t, double *, double *,
            ptrdiff_t) noexcept nogil
        void (*chain_backward)(
            const dj_chain *, const int32_t *, ptrdiff_t, int, double, double *, double *,
            double *, double *, double *) noexcept nogil
        void (*profile_forward)(
            const dj_profile *, const dj_diagonal *, const double *, const double *,
            double *) noexcept nogil
        void (*profile_backward)(
            const dj_profile *, const dj_diagonal *, const double *, const double *, double *,
            const double *, double, double, double *, double *) noexcept nogil

cdef const dj_primitives *primitives(size_t itemsize) noexcept nogil
