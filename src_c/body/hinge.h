/* Dual coordinate descent on the squared hinge, for a block of labels at once. Each lane of a
 * vector is one label's own problem. */

#define HINGE_VECTORS (DJ_HINGE_LANES / LANES)

/* The table is prefetched this many entries ahead. */
#define TABLE_AHEAD 16

/* Bit k is set where lane k of x is above zero. */
INLINE uint64_t positive_lanes(vec x)
{
#if DJ_X86 && DJ_VECTOR_BYTES == 64 && !defined(DJ_EMULATE) && !defined(__clang__)
    return __builtin_ia32_cmpps512_mask(x, splat(0), 30, (uint16_t)-1, 4);
#elif DJ_X86 && DJ_VECTOR_BYTES == 32 && !defined(DJ_EMULATE)
    return (uint32_t)__builtin_ia32_movmskps256((vec)(x > 0));
#elif DJ_X86 && DJ_VECTOR_BYTES == 16
    return (uint32_t)__builtin_ia32_movmskps((vec)(x > 0));
#else
    const mask above = x > 0;
    uint32_t found = 0;
    EACH(k, LANES) found |= above[k] & (1 << k);
    return found;
#endif
}

/* 1 in the lanes whose bit is set, and -1 in the others. */
INLINE vec signs_of(uint64_t set)
{
    bits lane_bits = {0};
    EACH(k, LANES) lane_bits[k] = 1u << k;
    return blend((lane_bits & (uint32_t)set) != 0, splat(1), splat(-1));
}

INLINE void prefetch_span(const void *first, const void *end)
{
    for (const char *p = first; p < (const char *)end + 63; p += 64)
        __builtin_prefetch(p);
}

/* Runs are shuffled, so the hardware cannot predict the next. Its entries are asked for one run
 * ahead, and what locates them two ahead. */
INLINE void prefetch_runs(const dj_hinge *s, ptrdiff_t next, ptrdiff_t after)
{
    const ptrdiff_t i = next * s->run_length, j = after * s->run_length;
    const ptrdiff_t end = min_size(i + s->run_length, s->rows.n_rows);
    const int64_t first = s->rows.indptr[i], last = min_size(s->rows.indptr[end], first + 256);
    const ptrdiff_t index_size = s->rows.long_indices ? 8 : 4, size = s->is_double ? 8 : 4;
    const char *indices = s->rows.indices, *values = s->rows.values;
    prefetch_span(indices + first * index_size, indices + last * index_size);
    prefetch_span(values + first * size, values + last * size);
    prefetch_span(s->dual + s->starts[next], s->dual + s->starts[next] + 16);
    prefetch_span(s->records + i, s->records + end);
    prefetch_span(s->costs + 2 * i, s->costs + 2 * end);
    prefetch_span(s->rows.indptr + j, s->rows.indptr + j + s->run_length);
    __builtin_prefetch(s->starts + after);
}

INLINE ptrdiff_t hinge_runs(const dj_hinge *state, const int32_t *order, ptrdiff_t n, double *sums,
                            int64_t *n_written, const int count, const int long_indices,
                            const int is_double)
{
    const dj_hinge s = *state;
    const ptrdiff_t width = count * LANES;
    float *written = s.new_dual + *n_written;
    vec intercepts[HINGE_VECTORS], loss = {0}, gap = {0};
    union {
        vec v[HINGE_VECTORS];
        float x[DJ_HINGE_LANES];
    } dual;
    EACH(j, count) intercepts[j] = load(s.intercepts + j * LANES, LANES), dual.v[j] = splat(0);
#define COLUMN(e) \
    (long_indices ? ((const int64_t *)s.rows.indices)[e] : ((const int32_t *)s.rows.indices)[e])
#define TABLE_ROW(e) (s.table + width * s.row_of_column[COLUMN(e)])
#define VALUE(e) \
    (is_double ? (float)((const double *)s.rows.values)[e] : ((const float *)s.rows.values)[e])
    ptrdiff_t k = 0;
    for (; k < n && written + s.run_length * width <= s.new_dual + s.capacity; k++) {
        if (k + 2 < n)
            prefetch_runs(&s, order[k + 1], order[k + 2]);
        const ptrdiff_t run = order[k], end = min_size((run + 1) * s.run_length, s.rows.n_rows);
        const int64_t run_end = s.rows.indptr[end];
        const float *read = s.dual + s.starts[run];
        s.starts[run] = written - s.new_dual;
        for (ptrdiff_t i = run * s.run_length; i < end; i++) {
            const float cost = s.costs[2 * i], gram_diag = s.costs[2 * i + 1];
            if (cost == 0)
                continue;
            const int64_t first = s.rows.indptr[i], last = s.rows.indptr[i + 1];
            const dj_hinge_record record = s.records[i];
            vec margin[HINGE_VECTORS], sign[HINGE_VECTORS];
            EACH(j, count) margin[j] = intercepts[j];
            for (int64_t e = first; e < last; e++) {
                const float *weights = TABLE_ROW(e), x = VALUE(e);
                if (e + 3 * TABLE_AHEAD < run_end)
                    __builtin_prefetch(s.row_of_column + COLUMN(e + 3 * TABLE_AHEAD));
                if (e + TABLE_AHEAD < run_end) {
                    const float *later = TABLE_ROW(e + TABLE_AHEAD);
                    EACH(line, width / 16) __builtin_prefetch(later + 16 * line);
                }
                EACH(j, count) margin[j] += x * load(weights + j * LANES, LANES);
            }
            uint64_t violated = 0;
            EACH(j, count) {
                sign[j] = signs_of(record.positive >> j * LANES);
                margin[j] = 1 - sign[j] * margin[j];
                violated |= positive_lanes(margin[j]) << j * LANES;
            }
            if (!(violated | record.active))
                continue;

            for (uint64_t left = record.active; left; left &= left - 1)
                dual.x[__builtin_ctzll(left)] = *read++;
            const float ridge = 1 / (2 * cost), step = 1 / (gram_diag + ridge);
            uint64_t active = 0;
            vec change[HINGE_VECTORS];
            EACH(j, count) {
                const vec old = dual.v[j], slack = vec_max(margin[j], splat(0));
                const vec residual = slack - ridge * old;
                loss += cost * slack * slack;
                gap += cost * residual * residual + old * (slack - margin[j]);
                dual.v[j] = vec_max(old + step * (margin[j] - ridge * old), splat(0));
                active |= positive_lanes(dual.v[j]) << j * LANES;
                change[j] = sign[j] * (dual.v[j] - old);
                intercepts[j] += s.intercept_gram * change[j];
            }
            for (int64_t e = first; e < last; e++) {
                float *weights = TABLE_ROW(e);
                const float x = VALUE(e);
                EACH(j, count) {
                    const vec old = load(weights + j * LANES, LANES);
                    const mask is_free = (bits)old != 0x80000000u;
                    store(weights + j * LANES, LANES, blend(is_free, old + x * change[j], old));
                }
            }
            s.records[i].active = active;
            for (; active; active &= active - 1)
                *written++ = dual.x[__builtin_ctzll(active)];
            EACH(j, count) dual.v[j] = splat(0);
        }
        if (k % 16 == 15)
            sums[0] += reduce_sum(loss), sums[1] += reduce_sum(gap), loss = gap = splat(0);
    }
#undef COLUMN
#undef TABLE_ROW
#undef VALUE
    sums[0] += reduce_sum(loss), sums[1] += reduce_sum(gap);
    EACH(j, count) store(s.intercepts + j * LANES, LANES, intercepts[j]);
    *n_written = written - s.new_dual;
    return k;
}

static ptrdiff_t hinge_epoch(const dj_hinge *s, const int32_t *order, ptrdiff_t n, double *sums,
                             int64_t *n_written)
{
#define RUN(width) \
    hinge_runs(s, order, n, sums, n_written, width / LANES, s->rows.long_indices, s->is_double)
    return s->width == 16 ? RUN(16) : s->width == 32 ? RUN(32) : s->width == 48 ? RUN(48) : RUN(64);
#undef RUN
}
