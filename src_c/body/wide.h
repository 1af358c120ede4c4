/* Passes along rows that fill at least one vector, which is quicker than turning them into
 * strips. The last vector of a row steps back to overlap the one before it. */

#define WIDEST 256
#define WIDE_VECTORS (WIDEST / LANES)
/* Rows summed in the working precision before the sums move to double. */
#define WIDE_RUN 64

INLINE int is_wide(ptrdiff_t width) { return width >= LANES && width <= WIDEST; }

typedef struct {
    ptrdiff_t width;
    int count;
    /* The lanes of the last vector that the one before it does not have. */
    mask fresh;
} row_shape;

INLINE row_shape shape_of(ptrdiff_t width)
{
    row_shape r = {width, (int)((width + LANES - 1) / LANES), {0}};
    for (int k = 0; k < LANES; k++)
        r.fresh[k] = -(width - LANES + k >= (r.count - 1) * LANES);
    return r;
}

#define ALONG(j, r) for (int j = 0; j < (r).count; j++)

INLINE ptrdiff_t start_of(row_shape r, int j) { return smaller(j * LANES, r.width - LANES); }
INLINE vec part_of(const real *row, row_shape r, int j) { return load(row + start_of(r, j), LANES); }

/* For sums along the row, which must count each column once. */
INLINE vec once(vec v, row_shape r, int j) { return j == r.count - 1 ? (vec)((mask)v & r.fresh) : v; }

INLINE void spread_out(vec *out, const double *by_column, row_shape r)
{
    ALONG(j, r) for (int k = 0; k < LANES; k++) out[j][k] = by_column[start_of(r, j) + k];
}

INLINE real column_of(const vec *v, row_shape r, ptrdiff_t l)
{
    return v[l / LANES][l - start_of(r, l / LANES)];
}

/* Moves sums for each column into double, and clears them. */
INLINE void flush(vec *v, row_shape r, double *sums)
{
    for (ptrdiff_t l = 0; l < r.width; l++)
        sums[l] += column_of(v, r, l);
    ALONG(j, r) v[j] = splat(0);
}

#define DEFINE_FOLD(name, combine)                   \
    INLINE real name(vec v)                          \
    {                                                \
        real x[LANES];                               \
        memcpy(x, &v, sizeof v);                     \
        DJ_UNROLL                                    \
        for (int half = LANES / 2; half; half /= 2)  \
            DJ_UNROLL                                \
            for (int k = 0; k < half; k++) {         \
                real a = x[k], b = x[k + half];      \
                x[k] = combine;                      \
            }                                        \
        return x[0];                                 \
    }

DEFINE_FOLD(fold_sum, a + b)
DEFINE_FOLD(fold_max, a > b ? a : b)

INLINE real row_sum(const real *row, row_shape r)
{
    vec sum = {0};
    ALONG(j, r) sum += once(part_of(row, r, j), r, j);
    return fold_sum(sum);
}
