/* Dual coordinate ascent: one row at a time changes the probabilities that it holds. */

#define LEAST_HELD ((real)DJ_LEAST_HELD)
/* A row's equations are solved to this many nats, or for this many steps. */
#define ROW_SLACK ((real)0.3)
#define ROW_STEPS 6

/* Newton's method on log p = scores + reach * (held - p) - level, with p summing to 1. */
INLINE void solve_row(const vec *scores, const vec *held, real reach, int count, vec *p, vec *r)
{
    const vec log_reach = (exponent_of(splat(reach)) + 1) * LN2_HIGH;
    const real inverse = 1 / reach;
    for (int j = 0; j < count; j++)
        p[j] = held[j];
    for (int step = 0; step < ROW_STEPS; step++) {
        vec pull = {0}, give = {0}, total = {0}, error = {0};
        for (int j = 0; j < count; j++) {
            vec x = larger(p[j], splat(LEAST_HELD)), slope = x / (1 + reach * x);
            r[j] = scores[j] - vec_log(x) + reach * (held[j] - x);
            pull += slope * r[j], give += slope, p[j] = x;
        }
        const real level = fold_sum(pull) / fold_sum(give);
        for (int j = 0; j < count; j++) {
            vec move = lesser(larger((r[j] - level) / (1 + reach * p[j]), splat(-30)), splat(60));
            /* The exponential overshoots from below, but the root is never above this. */
            vec most = larger(scores[j] - level + reach * held[j] + log_reach, splat(0)) + 1;
            vec x = lesser(p[j] * exp_within(move), most * inverse);
            vec miss = x - larger(p[j] * (1 + move), splat(0));
            error += larger(miss, -miss), total += x, p[j] = x;
        }
        const real scale = 1 / fold_sum(total);
        for (int j = 0; j < count; j++)
            p[j] = larger(p[j] * scale, splat(LEAST_HELD));
        if (reach * fold_sum(error) < ROW_SLACK)
            break;
    }
}

/* Rows come in no order, so the processor cannot guess the next. */
INLINE void fetch_row(const dj_sweep *s, ptrdiff_t i)
{
    const int64_t first = s->rows.indptr[i], end = smaller(s->rows.indptr[i + 1], first + 256);
    for (int64_t k = first; k < end; k += 64 / sizeof(real)) {
        __builtin_prefetch((const int32_t *)s->rows.indices + k);
        __builtin_prefetch((const real *)s->rows.values + k);
    }
    __builtin_prefetch((const real *)s->held + i * s->width);
    __builtin_prefetch((const real *)s->held + (i + 1) * s->width - 1);
    __builtin_prefetch((const real *)s->weights + i);
    __builtin_prefetch((const real *)s->reach + i);
    __builtin_prefetch(s->classes + i);
}

static void sweep(const dj_sweep *state, const int32_t *order, ptrdiff_t n, void *scratch)
{
    const dj_sweep s = *state;
    const ptrdiff_t width = s.width, bytes = width * sizeof(real);
    const int count = (width + LANES - 1) / LANES;
    vec *scores = vectors_in(scratch), *held = scores + count, *p = held + count, *change = p + count;
    vec *intercepts = change + count, *intercept_response = intercepts + count;
    /* The spare lanes are classes that no row wants. */
    intercepts[count - 1] = splat(-1e4), held[count - 1] = intercept_response[count - 1] = splat(0);
    memcpy(intercepts, s.intercepts, bytes);
    memcpy(intercept_response, s.intercept_response, bytes);
    for (ptrdiff_t k = 0; k < n; k++) {
        const ptrdiff_t i = order[k], own = s.classes[i];
        const real weight = ((const real *)s.weights)[i], reach = ((const real *)s.reach)[i];
        if (k + 2 < n) {
            __builtin_prefetch(s.rows.indptr + order[k + 2]);
            fetch_row(&s, order[k + 1]);
        }
        dj_csr row = s.rows;
        row.n_rows = 1, row.indptr += i;
        memcpy(held, (real *)s.held + i * width, bytes);
        for (int j = 0; j < count; j++)
            scores[j] = intercepts[j];
        ((real *)scores)[own] -= ((const real *)s.margins)[own];
        any_product(&row, s.theta, width, 0, 1, NULL, (real *)scores);

        solve_row(scores, held, reach, count, p, change);
        vec squares = {0};
        for (int j = 0; j < count; j++) {
            vec fall = held[j] - p[j];
            /* Keeps subnormal numbers out of the products. */
            fall = choose(larger(fall, -fall) < LEAST_HELD, splat(0), fall);
            squares += fall * fall;
            change[j] = weight * fall;
            intercepts[j] += change[j] * intercept_response[j];
        }
        ((real *)s.gains)[i] = weight * reach * fold_sum(squares);
        memcpy((real *)s.held + i * width, p, bytes);
        any_product(&row, (real *)change, width, 1, 1, s.response, s.theta);
    }
    memcpy(s.intercepts, intercepts, bytes);
}
