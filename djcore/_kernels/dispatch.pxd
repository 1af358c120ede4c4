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
        DJ_LINK_CONSTANT, DJ_LINK_EXP, DJ_LINK_SIGMOID, DJ_MAX_PAIRS
        DJ_MAX_LANES, DJ_HMM_BATCH, DJ_SCRATCH, DJ_HINGE_LANES, DJ_HINGE_AHEAD

    const double DJ_ZERO_EXPONENT, DJ_MIN_DUAL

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
        const void *pooled
        const void *group_sizes
        const void *penalty_factor
        const double *weight_sum
        const double *shift
        const double *log_norm
        double ridge, prior

    ctypedef struct dj_lbfgs_history:
        ptrdiff_t size, stride
        int n_pairs
        void *steps
        void *grad_diffs
        const void *scaling
        const void *gradient

    ctypedef struct dj_hinge_record:
        pass

    ctypedef struct dj_hinge:
        dj_csr rows
        int is_double
        ptrdiff_t width, run_length
        const int32_t *row_of_column
        float *table
        float *intercepts
        float intercept_gram
        const float *costs
        dj_hinge_record *records
        int64_t *starts
        const float *dual
        float *new_dual
        ptrdiff_t capacity
        int32_t *table_rows
        float *run_values

    ctypedef struct dj_dual_cd:
        dj_csr rows
        ptrdiff_t width
        void *theta
        void *intercepts
        void *dual
        void *progress
        const void *inv_hessian_diag
        const void *intercept_inv_hessian
        const void *margins
        const void *sample_weight
        const void *dual_curvature
        const int32_t *classes

    ctypedef struct dj_multinomial:
        ptrdiff_t n, width
        void *theta
        void *inv_hessian_diag
        void *counts
        const void *totals
        const void *pooled
        const void *group_sizes
        const void *penalty_factor
        const double *log_multipliers
        double ridge

    ctypedef struct dj_hmm:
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
        int unscaled

    ctypedef struct dj_gaussian_rows:
        ptrdiff_t n_rows, width
        const void *values
        int is_float, has_missing
        const double *center
        const double *scale
        double max_z

    ctypedef struct dj_dense:
        ptrdiff_t n_rows, n_columns, stride
        const void *values

    ctypedef struct dj_primitives:
        void (*sparse_product)(const dj_csr *, const void *, ptrdiff_t, int, void *) nogil
        void (*sparse_transposed_product)(const dj_csr *, const void *, ptrdiff_t, void *) nogil
        void (*add_float_rows)(const float **, const void *, ptrdiff_t, ptrdiff_t, void *) nogil
        void (*exp)(const void *, ptrdiff_t, void *) nogil
        void (*log)(const void *, ptrdiff_t, void *) nogil
        void (*logsumexp)(const void *, ptrdiff_t, ptrdiff_t, void *) nogil
        void (*residuals)(
            void *, ptrdiff_t, ptrdiff_t, const double *, const int32_t *, const int32_t *,
            const void *, double, double *) nogil
        void (*column_sums)(const void *, ptrdiff_t, ptrdiff_t, const void *, double *) nogil
        void (*add_to_rows)(const void *, ptrdiff_t, ptrdiff_t, const void *, void *) nogil
        void (*row_sums)(const void *, ptrdiff_t, ptrdiff_t, void *) nogil
        void (*table_partition)(
            int, const void *, ptrdiff_t, ptrdiff_t, const void *, const void *, const void *,
            double *, double *, double *) nogil
        double (*table_gradient)(const dj_table_terms *, ptrdiff_t, ptrdiff_t, void *) nogil
        void (*lbfgs_step)(
            const dj_lbfgs_history *, const double *, const double *, double, int, const void *,
            void *) nogil
        void (*lbfgs_update)(const dj_lbfgs_history *, const void *, int, double *) nogil
        void (*dual_cd_epoch)(const dj_dual_cd *, const int32_t *, ptrdiff_t, void *) nogil
        void (*multinomial_newton_step)(const dj_multinomial *, void *) nogil
        void (*multinomial_normalize)(const dj_multinomial *, void *, double *) nogil
        void (*gaussian_features)(const dj_gaussian_rows *, void *, ptrdiff_t) nogil
        ptrdiff_t lanes
        void (*dense_product)(const dj_dense *, const void *, ptrdiff_t, ptrdiff_t, void *) nogil
        void (*dense_transposed_product)(
            const dj_dense *, const void *, ptrdiff_t, ptrdiff_t, double *) nogil
        double (*responsibilities)(void *, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double *) nogil
        ptrdiff_t (*hinge_epoch)(
            const dj_hinge *, const int32_t *, ptrdiff_t, double *, int64_t *) nogil
        double (*hmm_forward)(
            const dj_hmm *, const int32_t *, ptrdiff_t, double *, double *, ptrdiff_t) nogil
        void (*hmm_backward)(
            const dj_hmm *, const int32_t *, ptrdiff_t, int, double, double *, double *,
            double *, double *, double *) nogil
        void (*profile_forward)(
            const dj_profile *, const dj_diagonal *, const double *, const double *, double *) nogil
        void (*profile_backward)(
            const dj_profile *, const dj_diagonal *, const double *, const double *, double *,
            const double *, double, double, double *, double *) nogil

cdef const dj_primitives *primitives(size_t itemsize) noexcept nogil
