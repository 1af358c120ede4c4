/* Helpers for rows that fill at least one vector, which are quicker to read in place than as
 * tiles. A row is read in parts of one vector each, and the last part overlaps the one before. */

#define MAX_WIDE 512
#define WIDE_VECTORS (MAX_WIDE / LANES)
/* Rows summed in the working precision before the sums move to double. */
#define WIDE_BATCH 64

INLINE int is_wide(ptrdiff_t width) { return width >= LANES && width <= MAX_WIDE; }

typedef struct {
    ptrdiff_t width;
    int count;
    /* The lanes of the last vector that the one before it does not have. */
    mask unique;
} row_shape;

INLINE row_shape shape_of(ptrdiff_t width)
{
    row_shape r = {width, (int)((width + LANES - 1) / LANES), {0}};
    for (int k = 0; k < LANES; k++)
        r.unique[k] = -(width - LANES + k >= (r.count - 1) * LANES);
    return r;
}

#define EACH_PART(j, r) for (int j = 0; j < (r).count; j++)

INLINE ptrdiff_t start_of(row_shape r, int j) { return min_size(j * LANES, r.width - LANES); }
INLINE vec part_of(const real *row, row_shape r, int j)
{
    return load(row + start_of(r, j), LANES);
}

/* For sums along the row, which must count each column once. */
INLINE vec without_overlap(vec v, row_shape r, int j)
{
    return j == r.count - 1 ? (vec)((mask)v & r.unique) : v;
}

INLINE void load_columns(vec *out, const double *by_column, row_shape r)
{
    EACH_PART(j, r) for (int k = 0; k < LANES; k++) out[j][k] = by_column[start_of(r, j) + k];
}

INLINE real column_of(const vec *v, row_shape r, ptrdiff_t l)
{
    return v[l / LANES][l - start_of(r, l / LANES)];
}

/* Moves sums for each column into double, and clears them. */
INLINE void flush_sums(vec *v, row_shape r, double *sums)
{
    for (ptrdiff_t l = 0; l < r.width; l++)
        sums[l] += column_of(v, r, l);
    EACH_PART(j, r) v[j] = splat(0);
}

#define DEFINE_REDUCE(name, combine)                 \
    INLINE real name(vec v)                          \
    {                                                \
        real x[LANES];                               \
        memcpy(x, &v, sizeof v);                     \
        DJ_UNROLL                                    \
        for (int half = LANES / 2; half; half /= 2)  \
            EACH(k, half) {                          \
                real a = x[k], b = x[k + half];      \
                x[k] = combine;                      \
            }                                        \
        return x[0];                                 \
    }

DEFINE_REDUCE(reduce_sum, a + b)
DEFINE_REDUCE(reduce_max, a > b ? a : b)

INLINE real row_sum(const real *row, row_shape r)
{
    vec sum = {0};
    EACH_PART(j, r) sum += without_overlap(part_of(row, r, j), r, j);
    return reduce_sum(sum);
}
