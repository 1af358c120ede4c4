/* Dual coordinate descent on the squared hinge, for a block of labels at once. Each lane of a
 * vector is one label's own problem. */

#define HINGE_VECTORS (DJ_HINGE_LANES / LANES)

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

/* Runs are shuffled, so the hardware cannot predict the next. Its entries are asked for two runs
 * ahead, and what locates them three ahead. */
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

/* The table's row for each of n entries. */
INLINE void find_table_rows(const dj_hinge *s, int64_t first, int64_t n, int32_t *out)
{
    const int32_t *restrict row_of = s->row_of_column;
    if (s->rows.long_indices) {
        const int64_t *columns = (const int64_t *)s->rows.indices + first;
        for (int64_t e = 0; e < n; e++)
            out[e] = row_of ? row_of[columns[e]] : (int32_t)columns[e];
    } else {
        const int32_t *columns = (const int32_t *)s->rows.indices + first;
        if (!row_of)
            memcpy(out, columns, n * sizeof(int32_t));
        else
            for (int64_t e = 0; e < n; e++)
                out[e] = row_of[columns[e]];
    }
}

/* Fills `table_rows` with those of a run's entries, and returns their values as floats. To
 * `look_ahead`, DJ_HINGE_AHEAD more follow, from the next run as far as it has them. */
INLINE const float *read_run(const dj_hinge *s, ptrdiff_t run, ptrdiff_t next, const int look_ahead)
{
    const int64_t *indptr = s->rows.indptr, n_rows = s->rows.n_rows;
    const int64_t first = indptr[run * s->run_length];
    const int64_t n = indptr[min_size((run + 1) * s->run_length, n_rows)] - first;
    find_table_rows(s, first, n, s->table_rows);
    if (look_ahead) {
        const int64_t later = indptr[next * s->run_length];
        memset(s->table_rows + n, 0, DJ_HINGE_AHEAD * sizeof(int32_t));
        find_table_rows(s, later, min_size(indptr[n_rows] - later, DJ_HINGE_AHEAD), s->table_rows + n);
    }
    if (!s->is_double)
        return (const float *)s->rows.values + first;
    for (int64_t e = 0; e < n; e++)
        s->run_values[e] = (float)((const double *)s->rows.values)[first + e];
    return s->run_values;
}

/* A table's row is `count` values of `type`. Several sums hide the latency of an addition. */
#define DEFINE_ROW_LOOPS(name, type, type_bits)                                                   \
    INLINE void name##_scores(const float *table, const int32_t *rows, const float *x, int64_t n, \
                              const int count, float *out)                                        \
    {                                                                                             \
        const int n_sums = count == 1 ? 4 : count < 4 ? 2 : 1;                                    \
        const ptrdiff_t size = count * sizeof(type);                                              \
        type sums[4][HINGE_VECTORS], weights;                                                     \
        EACH(k, n_sums) EACH(j, count) sums[k][j] = (type){0};                                    \
        int64_t e = 0;                                                                            \
        for (; e + n_sums <= n; e += n_sums)                                                      \
            EACH(k, n_sums) ADD_ENTRY(type, sums[k], e + k)                                       \
        for (; e < n; e++)                                                                        \
            ADD_ENTRY(type, sums[0], e)                                                           \
        EACH(k, n_sums - 1) EACH(j, count) sums[0][j] += sums[k + 1][j];                          \
        memcpy(out, sums[0], size);                                                               \
    }                                                                                             \
                                                                                                  \
    INLINE void name##_update(float *table, const int32_t *rows, const float *x, int64_t n,       \
                              const int count, const float *changes)                              \
    {                                                                                             \
        type change[HINGE_VECTORS], old;                                                          \
        memcpy(change, changes, count * sizeof(type));                                            \
        for (int64_t e = 0; e < n; e++) {                                                         \
            char *row = (char *)table + (ptrdiff_t)rows[e] * count * sizeof(type);                \
            const float value = x[e];                                                             \
            EACH(j, count) {                                                                      \
                memcpy(&old, row + j * sizeof(type), sizeof(type));                               \
                const type_bits is_fixed = (type_bits)((type_bits)old == 0x80000000u);            \
                const type moved = old + value * change[j];                                       \
                old = (type)((is_fixed & (type_bits)old) | (~is_fixed & (type_bits)moved));       \
                memcpy(row + j * sizeof(type), &old, sizeof(type));                               \
            }                                                                                     \
        }                                                                                         \
    }

#define ADD_ENTRY(type, sum, e)                                                                   \
    {                                                                                             \
        const char *row = (const char *)table + rows[e] * size;                                   \
        EACH(line, size / 64)                                                                     \
            __builtin_prefetch((const char *)table + rows[(e) + DJ_HINGE_AHEAD] * size + 64 * line); \
        EACH(j, count) {                                                                          \
            memcpy(&weights, row + j * sizeof(type), sizeof(type));                               \
            sum[j] += x[e] * weights;                                                             \
        }                                                                                         \
    }

typedef float four __attribute__((vector_size(16)));
typedef uint32_t four_bits __attribute__((vector_size(16)));
DEFINE_ROW_LOOPS(four, four, four_bits)
DEFINE_ROW_LOOPS(vector, vec, bits)
#if LANES > 8
typedef float eight __attribute__((vector_size(32)));
typedef uint32_t eight_bits __attribute__((vector_size(32)));
DEFINE_ROW_LOOPS(eight, eight, eight_bits)
#else
#define eight_scores vector_scores
#define eight_update vector_update
#endif

#if DJ_X86
#define FLOAT_REGISTER "x"
#elif defined(__aarch64__)
#define FLOAT_REGISTER "w"
#else
#define FLOAT_REGISTER "g"
#endif

/* The products of a row's n entries with each lane's weights. */
INLINE void row_scores(const float *table, const int32_t *rows, const float *x, int64_t n,
                       const int width, float *out)
{
    if (width == 1) {
        float sums[4] = {0};
        int64_t e = 0;
        for (; e + 4 <= n; e += 4) {
            /* Keeps the compiler from vectorising the loop, which takes twice as long. */
            EACH(k, 4) __asm__("" : "+" FLOAT_REGISTER(sums[k]));
            EACH(k, 4) sums[k] += x[e + k] * table[rows[e + k]];
        }
        for (; e < n; e++)
            sums[0] += x[e] * table[rows[e]];
        *out = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    } else if (width == 4) {
        four_scores(table, rows, x, n, 1, out);
    } else if (width < LANES) {
        eight_scores(table, rows, x, n, 1, out);
    } else {
        vector_scores(table, rows, x, n, width / LANES, out);
    }
}

/* Adds the row, times each lane's change, to the weights that are not fixed. */
INLINE void row_update(float *table, const int32_t *rows, const float *x, int64_t n,
                       const int width, const float *changes)
{
    if (width == 1) {
        const float change = *changes;
        for (int64_t e = 0; e < n; e++) {
            uint32_t old;
            memcpy(&old, table + rows[e], sizeof(old));
            if (old != 0x80000000u)
                table[rows[e]] += x[e] * change;
        }
    } else if (width == 4) {
        four_update(table, rows, x, n, 1, changes);
    } else if (width < LANES) {
        eight_update(table, rows, x, n, 1, changes);
    } else {
        vector_update(table, rows, x, n, width / LANES, changes);
    }
}

typedef union {
    vec v[HINGE_VECTORS];
    float x[DJ_HINGE_LANES];
} label_values;

INLINE ptrdiff_t hinge_runs(const dj_hinge *state, const int32_t *order, ptrdiff_t n, double *sums,
                            int64_t *n_written, const int width)
{
    const dj_hinge s = *state;
    const int count = (width + LANES - 1) / LANES;
    float *written = s.new_dual + *n_written;
    vec intercepts[HINGE_VECTORS], loss = {0}, gap = {0};
    label_values dual, scores, change;
    EACH(j, count) {
        intercepts[j] = load(s.intercepts + j * LANES, LANES);
        dual.v[j] = scores.v[j] = splat(0);
    }
    ptrdiff_t k = 0;
    for (; k < n && written + s.run_length * width <= s.new_dual + s.capacity; k++) {
        if (k + 3 < n)
            prefetch_runs(&s, order[k + 2], order[k + 3]);
        const ptrdiff_t run = order[k], end = min_size((run + 1) * s.run_length, s.rows.n_rows);
        const float *values = read_run(&s, run, k + 1 < n ? order[k + 1] : run, width >= 16);
        const float *read = s.dual + s.starts[run];
        const int64_t run_first = s.rows.indptr[run * s.run_length];
        s.starts[run] = written - s.new_dual;
        for (ptrdiff_t i = run * s.run_length; i < end; i++) {
            const float cost = s.costs[2 * i], gram_diag = s.costs[2 * i + 1];
            if (cost == 0)
                continue;
            const int64_t first = s.rows.indptr[i] - run_first;
            const int64_t n_entries = s.rows.indptr[i + 1] - s.rows.indptr[i];
            const dj_hinge_record record = s.records[i];
            vec margin[HINGE_VECTORS], sign[HINGE_VECTORS];
            row_scores(s.table, s.table_rows + first, values + first, n_entries, width, scores.x);
            uint64_t violated = 0;
            EACH(j, count) {
                sign[j] = signs_of(record.positive >> j * LANES);
                margin[j] = 1 - sign[j] * (scores.v[j] + intercepts[j]);
                violated |= positive_lanes(margin[j]) << j * LANES;
            }
            if (!(violated | record.active))
                continue;

            for (uint64_t left = record.active; left; left &= left - 1)
                dual.x[__builtin_ctzll(left)] = *read++;
            const float ridge = 1 / (2 * cost), step = 1 / (gram_diag + ridge);
            uint64_t active = 0;
            EACH(j, count) {
                const vec old = dual.v[j], slack = vec_max(margin[j], splat(0));
                const vec residual = slack - ridge * old;
                loss += cost * slack * slack;
                gap += cost * residual * residual + old * (slack - margin[j]);
                dual.v[j] = vec_max(old + step * (margin[j] - ridge * old), splat(0));
                active |= positive_lanes(dual.v[j]) << j * LANES;
                change.v[j] = sign[j] * (dual.v[j] - old);
                intercepts[j] += s.intercept_gram * change.v[j];
            }
            row_update(s.table, s.table_rows + first, values + first, n_entries, width, change.x);
            s.records[i].active = active;
            for (; active; active &= active - 1)
                *written++ = dual.x[__builtin_ctzll(active)];
            EACH(j, count) dual.v[j] = splat(0);
        }
        if (k % 16 == 15)
            sums[0] += reduce_sum(loss), sums[1] += reduce_sum(gap), loss = gap = splat(0);
    }
    sums[0] += reduce_sum(loss), sums[1] += reduce_sum(gap);
    EACH(j, count) store(s.intercepts + j * LANES, LANES, intercepts[j]);
    *n_written = written - s.new_dual;
    return k;
}

static ptrdiff_t hinge_epoch(const dj_hinge *s, const int32_t *order, ptrdiff_t n, double *sums,
                             int64_t *n_written)
{
    switch (s->width) {
    case 1: return hinge_runs(s, order, n, sums, n_written, 1);
    case 4: return hinge_runs(s, order, n, sums, n_written, 4);
    case 8: return hinge_runs(s, order, n, sums, n_written, 8);
    case 16: return hinge_runs(s, order, n, sums, n_written, 16);
    case 32: return hinge_runs(s, order, n, sums, n_written, 32);
    case 48: return hinge_runs(s, order, n, sums, n_written, 48);
    default: return hinge_runs(s, order, n, sums, n_written, 64);
    }
}
