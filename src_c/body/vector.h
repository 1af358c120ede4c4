/* The vector type, and tiles: one column of 64 rows, so that each lane holds one row. */

#if DJ_REAL_BITS == 32
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#endif

#define LANES (DJ_VECTOR_BYTES * 8 / DJ_REAL_BITS)
#define EACH(j, count) DJ_UNROLL for (int j = 0; j < (count); j++)

typedef real vec __attribute__((vector_size(DJ_VECTOR_BYTES)));
typedef lane_int mask __attribute__((vector_size(DJ_VECTOR_BYTES)));
typedef lane_uint bits __attribute__((vector_size(DJ_VECTOR_BYTES)));

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE ptrdiff_t min_size(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE vec blend(mask m, vec a, vec b) { return (vec)((m & (mask)a) | (~m & (mask)b)); }

/* b where either is NaN. GCC makes three instructions of the portable form. */
INLINE vec vec_max(vec a, vec b)
{
#if DJ_X86 && DJ_VECTOR_BYTES == 32 && !defined(DJ_EMULATE) && !defined(__clang__)
#if DJ_REAL_BITS == 32
    return __builtin_ia32_maxps256(a, b);
#else
    return __builtin_ia32_maxpd256(a, b);
#endif
#else
    return blend(a > b, a, b);
#endif
}

INLINE vec vec_min(vec a, vec b) { return -vec_max(-a, -b); }

/* The first address in `scratch` that is aligned for a vector. */
INLINE void *align_to_vector(void *scratch)
{
    return (char *)scratch + (-(uintptr_t)scratch & (DJ_VECTOR_BYTES - 1));
}

/* Reads n <= LANES numbers; the other lanes are zero. */
INLINE vec load(const real *p, ptrdiff_t n)
{
    vec v = {0};
    memcpy(&v, p, n * sizeof(real));
    return v;
}

INLINE void store(real *p, ptrdiff_t n, vec v) { memcpy(p, &v, n * sizeof(real)); }

INLINE double sum_in_double(vec v)
{
    double even = 0, odd = 0;
    DJ_UNROLL
    for (int k = 0; k < LANES; k += 2)
        even += v[k], odd += v[k + 1];
    return even + odd;
}

/* A row of two columns cannot fill a vector, but a column of a tile fills every lane. */
#define TILE 64
#define TILE_VECTORS (TILE / LANES)
#define EACH_VECTOR(j) for (int j = 0; j < TILE_VECTORS; j++)

typedef union {
    vec v[TILE_VECTORS];
    real x[TILE];
} tile;

INLINE void fill_tile(tile *s, real value) { EACH_VECTOR(j) s->v[j] = splat(value); }

/* Reads n <= TILE numbers, `stride` apart. The lanes past them get `fill`. */
INLINE void read_tile(tile *s, const real *p, ptrdiff_t stride, ptrdiff_t n, real fill)
{
    if (n == TILE) {
        EACH_VECTOR(j) {
            vec v = {0};
            EACH(k, LANES)
                v[k] = p[k * stride];
            s->v[j] = v;
            p += LANES * stride;
        }
    } else {
        for (ptrdiff_t k = 0; k < TILE; k++)
            s->x[k] = k < n ? p[k * stride] : fill;
    }
}

INLINE void write_tile(const tile *s, real *p, ptrdiff_t stride, ptrdiff_t n)
{
    _Pragma("GCC unroll 8")
    for (ptrdiff_t k = 0; k < n; k++)
        p[k * stride] = s->x[k];
}
