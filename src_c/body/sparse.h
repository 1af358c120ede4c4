/* Sparse rows times a dense block, and the transpose.
 *
 * A row's sums stay in registers. Blocks are not padded: where the width is no multiple of
 * the vector size, the last vector steps back to overlap the one before it. Narrow blocks
 * take shorter vectors, and several non-zeros at a time to hide the adder's latency.
 */

#define PANEL_VECTORS 8
/* How many entries ahead a wide row of the block is prefetched. */
#define AHEAD 10
/* Indices are read in batches before any store. Many hosts turn off speculation past stores,
 * and then each index would wait for the address of the store before it. */
#define BATCH 8

/* Some columns of the block: `span` of them, in rows `width` apart. */
typedef struct {
    const real *block;
    real *out;
    ptrdiff_t width, span;
    int add;
    /* For a scatter only, and may be NULL: a factor for each number of `out`. */
    const real *factors;
} panel;

INLINE ptrdiff_t column_at(const dj_csr *rows, int long_indices, int64_t k)
{
    return long_indices ? (ptrdiff_t)((const int64_t *)rows->indices)[k]
                        : ((const int32_t *)rows->indices)[k];
}

#define ROW_AT(k) (column_at(&rows, long_indices, k) * p.width)

INLINE void prefetch(const real *p, int bytes)
{
    EACH(j, (bytes + 63) / 64) __builtin_prefetch((const char *)p + 64 * j);
}

#define PART(j, lanes) ((j) == count - 1 ? p.span - (lanes) : (j) * (lanes))

/* Defines both products for vectors of one size. `count` is a constant at every call. */
#define DEFINE_PRODUCTS(name, lanes, type, get, put)                                         \
    INLINE void gather_##name(dj_csr rows, int long_indices, panel p, int count)             \
    {                                                                                        \
        const int64_t last = rows.indptr[rows.n_rows];                                       \
        const int ways = count == 1 ? 4 : count <= 4 ? 2 : 1;                                \
        const real *values = rows.values;                                                    \
        for (ptrdiff_t i = 0; i < rows.n_rows; i++) {                                        \
            real *out = p.out + i * p.width;                                                 \
            type sum[4][PANEL_VECTORS];                                                      \
            EACH(w, ways) EACH(j, count) sum[w][j] = (type){0};                              \
            int64_t k = rows.indptr[i], end = rows.indptr[i + 1];                            \
            for (; k + ways <= end; k += ways)                                               \
                EACH(w, ways) {                                                              \
                    if (count * sizeof(type) >= 64 && k + w + AHEAD < last)                  \
                        prefetch(p.block + ROW_AT(k + w + AHEAD), count * sizeof(type));     \
                    const real *b = p.block + ROW_AT(k + w);                                 \
                    EACH(j, count) sum[w][j] += values[k + w] * get(b + PART(j, lanes));     \
                }                                                                            \
            for (; k < end; k++) {                                                           \
                const real *b = p.block + ROW_AT(k);                                         \
                EACH(j, count) sum[0][j] += values[k] * get(b + PART(j, lanes));             \
            }                                                                                \
            EACH(w, ways - 1) EACH(j, count) sum[0][j] += sum[w + 1][j];                     \
            if (p.add)                                                                       \
                EACH(j, count) sum[0][j] += get(out + PART(j, lanes));                       \
            EACH(j, count) put(out + PART(j, lanes), sum[0][j]);                             \
        }                                                                                    \
    }                                                                                        \
                                                                                             \
    INLINE void add_##name(real *out, real value, const type *b, panel p, int count)         \
    {                                                                                        \
        /* All loads come before the stores, since the last two vectors overlap. */          \
        type sum[PANEL_VECTORS];                                                             \
        EACH(j, count) sum[j] = get(out + PART(j, lanes)) + value * b[j];                    \
        EACH(j, count) put(out + PART(j, lanes), sum[j]);                                    \
    }                                                                                        \
                                                                                             \
    INLINE void scatter_##name(dj_csr rows, int long_indices, panel p, int count)            \
    {                                                                                        \
        const int batch = count <= 2 ? BATCH : BATCH / 2;                                    \
        const real *values = rows.values;                                                    \
        for (ptrdiff_t i = 0; i < rows.n_rows; i++) {                                        \
            type b[PANEL_VECTORS];                                                           \
            EACH(j, count) b[j] = get(p.block + i * p.width + PART(j, lanes));               \
            int64_t k = rows.indptr[i], end = rows.indptr[i + 1];                            \
            for (; k + batch <= end; k += batch) {                                           \
                real *out[BATCH];                                                            \
                EACH(w, batch) out[w] = p.out + ROW_AT(k + w);                               \
                EACH(w, batch) add_##name(out[w], values[k + w], b, p, count);               \
            }                                                                                \
            for (; k < end; k++)                                                             \
                add_##name(p.out + ROW_AT(k), values[k], b, p, count);                       \
        }                                                                                    \
    }                                                                                        \
                                                                                             \
    /* No column comes twice, so `ways` entries can all be read before any is written. */    \
    INLINE void scaled_add_##name(dj_csr rows, int64_t k, const type *b, panel p, int ways,  \
                                  int count)                                                 \
    {                                                                                        \
        type sum[BATCH][PANEL_VECTORS];                                                      \
        ptrdiff_t at[BATCH];                                                                 \
        EACH(w, ways) {                                                                      \
            const real value = ((const real *)rows.values)[k + w];                           \
            at[w] = column_at(&rows, 0, k + w) * p.width;                                    \
            EACH(j, count) sum[w][j] = get(p.out + at[w] + PART(j, lanes)) +                 \
                                       value * b[j] * get(p.factors + at[w] + PART(j, lanes)); \
        }                                                                                    \
        EACH(w, ways) EACH(j, count) put(p.out + at[w] + PART(j, lanes), sum[w][j]);         \
    }                                                                                        \
                                                                                             \
    INLINE void scaled_scatter_##name(dj_csr rows, panel p, int count)                       \
    {                                                                                        \
        const int ways = BATCH / count;                                                      \
        type b[PANEL_VECTORS];                                                               \
        EACH(j, count) b[j] = get(p.block + PART(j, lanes));                                 \
        int64_t k = rows.indptr[0], end = rows.indptr[1];                                    \
        for (; k + ways <= end; k += ways) {                                                 \
            if (count * sizeof(type) >= 64 && k + ways + AHEAD <= end)                       \
                EACH(w, ways) prefetch(p.factors + column_at(&rows, 0, k + w + AHEAD) * p.width, \
                                    count * sizeof(type));                                   \
            scaled_add_##name(rows, k, b, p, ways, count);                                   \
        }                                                                                    \
        for (; k < end; k++)                                                                 \
            scaled_add_##name(rows, k, b, p, 1, count);                                      \
    }                                                                                        \
                                                                                             \
    INLINE void product_##name(const dj_csr *rows, panel p, int transposed, int count)       \
    {                                                                                        \
        if (p.factors)                                                                       \
            scaled_scatter_##name(*rows, p, count);                                          \
        else if (transposed)                                                                 \
            rows->long_indices ? scatter_##name(*rows, 1, p, count)                          \
                               : scatter_##name(*rows, 0, p, count);                         \
        else                                                                                 \
            rows->long_indices ? gather_##name(*rows, 1, p, count)                           \
                               : gather_##name(*rows, 0, p, count);                          \
    }

#define DEFINE_SIZE(name, lanes)                                                             \
    typedef real vec_##name __attribute__((vector_size(lanes * sizeof(real))));              \
    typedef vec_##name unaligned_##name __attribute__((aligned(sizeof(real)), may_alias));   \
    INLINE vec_##name get_##name(const real *p) { return *(const unaligned_##name *)p; }     \
    INLINE void put_##name(real *p, vec_##name v) { *(unaligned_##name *)p = v; }            \
    DEFINE_PRODUCTS(name, lanes, vec_##name, get_##name, put_##name)

INLINE real get_1(const real *p) { return *p; }
INLINE void put_1(real *p, real v) { *p = v; }
DEFINE_PRODUCTS(1, 1, real, get_1, put_1)
DEFINE_SIZE(2, 2)
#if LANES > 4
DEFINE_SIZE(4, 4)
#endif
#if LANES > 8
DEFINE_SIZE(8, 8)
#endif
DEFINE_SIZE(full, LANES)

#define NARROW(lanes)                                \
    if (p.span == lanes)                             \
        product_##lanes(rows, p, transposed, 1);     \
    else if (p.span > lanes && p.span < 2 * lanes)   \
        product_##lanes(rows, p, transposed, 2);

static void panel_product(const dj_csr *rows, panel p, int transposed)
{
    if (p.span == 1)
        product_1(rows, p, transposed, 1);
#if LANES > 2
    NARROW(2)
#endif
#if LANES > 4
    NARROW(4)
#endif
#if LANES > 8
    NARROW(8)
#endif
    if (p.span < LANES)
        return;
    switch ((p.span + LANES - 1) / LANES) {
    case 1: product_full(rows, p, transposed, 1); break;
    case 2: product_full(rows, p, transposed, 2); break;
    case 3: product_full(rows, p, transposed, 3); break;
    case 4: product_full(rows, p, transposed, 4); break;
    case 5: product_full(rows, p, transposed, 5); break;
    case 6: product_full(rows, p, transposed, 6); break;
    case 7: product_full(rows, p, transposed, 7); break;
    default: product_full(rows, p, transposed, 8);
    }
}

/* With `factors` there is one row, whose indices are int32 and distinct. */
static void csr_product(const dj_csr *rows, const real *block, ptrdiff_t width, int transposed,
                        int add, const real *factors, real *out)
{
    const ptrdiff_t limit = PANEL_VECTORS * LANES;
    for (ptrdiff_t done = 0, span; done < width; done += span) {
        ptrdiff_t left = width - done;
        /* Halve the last two panels, so that neither is a thin remainder. */
        span = left <= limit ? left : left < 2 * limit ? (left / LANES + 1) / 2 * LANES : limit;
        panel p = {block + done, out + done, width, span, add, factors ? factors + done : NULL};
        panel_product(rows, p, transposed);
    }
}

static void sparse_product(const dj_csr *rows, const void *block, ptrdiff_t width, int add,
                           void *out)
{
    csr_product(rows, block, width, 0, add, NULL, out);
}

static void sparse_transposed_product(const dj_csr *rows, const void *block, ptrdiff_t width,
                                      void *out)
{
    csr_product(rows, block, width, 1, 1, NULL, out);
}

INLINE vec load_floats(const float *p)
{
    vec v = {0};
    EACH(k, LANES) v[k] = p[k];
    return v;
}

/* Columns `first` to `first + span - 1`, in `count` vectors, of which the last may overlap. */
INLINE void add_float_panel(const float *const *rows, const real *values, ptrdiff_t n,
                            ptrdiff_t first, ptrdiff_t span, int count, real *out)
{
    const panel p = {.span = span};
    vec sum[PANEL_VECTORS];
    EACH(j, count) sum[j] = load(out + first + PART(j, LANES), LANES);
    for (ptrdiff_t e = 0; e < n; e++)
        EACH(j, count) sum[j] += values[e] * load_floats(rows[e] + first + PART(j, LANES));
    EACH(j, count) store(out + first + PART(j, LANES), LANES, sum[j]);
}

static void add_float_rows(const float *const *rows, const void *values, ptrdiff_t n,
                           ptrdiff_t width, void *out)
{
    ptrdiff_t first = 0;
    if (width < LANES) {
        for (; first < width; first++) {
            real sum = ((real *)out)[first];
            for (ptrdiff_t e = 0; e < n; e++)
                sum += ((const real *)values)[e] * rows[e][first];
            ((real *)out)[first] = sum;
        }
        return;
    }
    for (; width - first > 5 * LANES; first += 4 * LANES)
        add_float_panel(rows, values, n, first, 4 * LANES, 4, out);
    const ptrdiff_t span = width - first;
    switch ((span + LANES - 1) / LANES) {
    case 1: add_float_panel(rows, values, n, first, span, 1, out); break;
    case 2: add_float_panel(rows, values, n, first, span, 2, out); break;
    case 3: add_float_panel(rows, values, n, first, span, 3, out); break;
    case 4: add_float_panel(rows, values, n, first, span, 4, out); break;
    default: add_float_panel(rows, values, n, first, span, 5, out);
    }
}
