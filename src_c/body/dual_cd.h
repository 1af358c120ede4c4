/* Dual coordinate descent, one row at a time. A row's dual variables are class probabilities. */

#define MIN_DUAL ((real)DJ_MIN_DUAL)
/* A row's equations are solved to this many nats, or for this many Newton steps. */
#define ROW_TOL ((real)0.3)
#define ROW_MAX_ITER 6

/* Newton's method on log p = scores + curvature * (dual - p) - log_norm, with p summing to 1.
 * `r` is scratch. */
INLINE void solve_row(const vec *scores, const vec *dual, real curvature, int count, vec *p, vec *r)
{
    const vec log_curvature = (exponent_of(splat(curvature)) + 1) * LN2_HIGH;
    const real inverse = 1 / curvature;
    for (int j = 0; j < count; j++)
        p[j] = dual[j];
    for (int step = 0; step < ROW_MAX_ITER; step++) {
        vec weighted_r = {0}, slope_sum = {0}, total = {0}, error = {0};
        for (int j = 0; j < count; j++) {
            vec x = vec_max(p[j], splat(MIN_DUAL)), slope = x / (1 + curvature * x);
            r[j] = scores[j] - vec_log(x) + curvature * (dual[j] - x);
            weighted_r += slope * r[j], slope_sum += slope, p[j] = x;
        }
        const real log_norm = reduce_sum(weighted_r) / reduce_sum(slope_sum);
        for (int j = 0; j < count; j++) {
            vec log_step = (r[j] - log_norm) / (1 + curvature * p[j]);
            log_step = vec_min(vec_max(log_step, splat(-30)), splat(60));
            /* The exponential overshoots from below, but the root is never above this. */
            vec bound = scores[j] - log_norm + curvature * dual[j] + log_curvature;
            bound = vec_max(bound, splat(0)) + 1;
            vec x = vec_min(p[j] * exp_in_range(log_step), bound * inverse);
            vec excess = x - vec_max(p[j] * (1 + log_step), splat(0));
            error += vec_max(excess, -excess), total += x, p[j] = x;
        }
        const real scale = 1 / reduce_sum(total);
        for (int j = 0; j < count; j++)
            p[j] = vec_max(p[j] * scale, splat(MIN_DUAL));
        if (curvature * reduce_sum(error) < ROW_TOL)
            break;
    }
}

/* Rows are shuffled, so the hardware cannot predict the next. */
INLINE void prefetch_row(const dj_dual_cd *s, ptrdiff_t i)
{
    const int64_t first = s->rows.indptr[i], end = min_size(s->rows.indptr[i + 1], first + 256);
    for (int64_t k = first; k < end; k += 64 / sizeof(real)) {
        __builtin_prefetch((const int32_t *)s->rows.indices + k);
        __builtin_prefetch((const real *)s->rows.values + k);
    }
    __builtin_prefetch((const real *)s->dual + i * s->width);
    __builtin_prefetch((const real *)s->dual + (i + 1) * s->width - 1);
    __builtin_prefetch((const real *)s->sample_weight + i);
    __builtin_prefetch((const real *)s->dual_curvature + i);
    __builtin_prefetch(s->classes + i);
}

static void dual_cd_epoch(const dj_dual_cd *state, const int32_t *order, ptrdiff_t n, void *scratch)
{
    const dj_dual_cd s = *state;
    const ptrdiff_t width = s.width, bytes = width * sizeof(real);
    const int count = (width + LANES - 1) / LANES;
    vec *scores = align_to_vector(scratch), *dual = scores + count, *p = dual + count;
    vec *change = p + count, *intercepts = change + count;
    vec *intercept_inv_hessian = intercepts + count;
    /* The padding lanes act as classes with a probability near zero. */
    intercepts[count - 1] = splat(-1e4);
    dual[count - 1] = intercept_inv_hessian[count - 1] = splat(0);
    memcpy(intercepts, s.intercepts, bytes);
    memcpy(intercept_inv_hessian, s.intercept_inv_hessian, bytes);
    for (ptrdiff_t k = 0; k < n; k++) {
        const ptrdiff_t i = order[k], label = s.classes[i];
        const real weight = ((const real *)s.sample_weight)[i];
        const real curvature = ((const real *)s.dual_curvature)[i];
        if (k + 2 < n) {
            __builtin_prefetch(s.rows.indptr + order[k + 2]);
            prefetch_row(&s, order[k + 1]);
        }
        dj_csr row = s.rows;
        row.n_rows = 1, row.indptr += i;
        memcpy(dual, (real *)s.dual + i * width, bytes);
        for (int j = 0; j < count; j++)
            scores[j] = intercepts[j];
        ((real *)scores)[label] -= ((const real *)s.margins)[label];
        csr_product(&row, s.theta, width, 0, 1, NULL, (real *)scores);

        solve_row(scores, dual, curvature, count, p, change);
        vec squares = {0};
        for (int j = 0; j < count; j++) {
            vec decrease = dual[j] - p[j];
            /* Keeps subnormal numbers out of the products. */
            decrease = blend(vec_max(decrease, -decrease) < MIN_DUAL, splat(0), decrease);
            squares += decrease * decrease;
            change[j] = weight * decrease;
            intercepts[j] += change[j] * intercept_inv_hessian[j];
        }
        ((real *)s.progress)[i] = weight * curvature * reduce_sum(squares);
        memcpy((real *)s.dual + i * width, p, bytes);
        csr_product(&row, (real *)change, width, 1, 1, s.inv_hessian_diag, s.theta);
    }
    memcpy(s.intercepts, intercepts, bytes);
}
