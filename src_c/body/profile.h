/* The recursions of a profile HMM, along anti-diagonals, whose cells do not depend on each other.
 *
 * Each cell has its own exponent. One scale for a whole row would lose a long run of deletions,
 * or the second of two strong hits, to underflow. Where the caller knows that a double's range is
 * enough, the plain forms skip the exponents.
 */

#define PLANE(p, s) load((p) + (s) * stride, LANES)
/* A cell with less than 2 to this power of the paths' weight is left out of the counts. */
#define NEGLIGIBLE -80

typedef struct {
    vec state[3], exponent;
} cells;

/* Brings three numbers to one exponent, with a sum between 1 and 2. */
INLINE cells aligned(const vec mantissas[3], const vec exponents[3])
{
    cells c;
    vec top = larger(larger(exponents[0], exponents[1]), exponents[2]);
    DJ_UNROLL
    for (int s = 0; s < 3; s++)
        c.state[s] = mantissas[s] * power_of_two(exponents[s] - top);
    vec sum = c.state[0] + c.state[1] + c.state[2];
    bits field = (bits)sum & (bits)splat(INFINITY);
    vec inverse = (vec)((bits)splat(0x1p1023) - field);
    DJ_UNROLL
    for (int s = 0; s < 3; s++)
        c.state[s] *= inverse;
    c.exponent = top + exponent_of(sum);
    return c;
}

INLINE cells gathered(const vec mantissas[3], const vec exponents[3], int plain)
{
    return plain ? (cells){.state = {mantissas[0], mantissas[1], mantissas[2]}}
                 : aligned(mantissas, exponents);
}

INLINE void write_cells(real *p, ptrdiff_t stride, ptrdiff_t n, cells c, int plain)
{
    DJ_UNROLL
    for (int s = 0; s < 3; s++)
        store(p + s * stride, n, c.state[s]);
    if (!plain)
        store(p + 3 * stride, n, c.exponent);
}

/* The next diagonals read one cell before this one's, and a vector past them. */
INLINE void fence(real *out, ptrdiff_t stride, ptrdiff_t first, ptrdiff_t last, int plain)
{
    cells none = {.exponent = splat(DJ_UNREACHED)};
    write_cells(out + first - 1, stride, 1, none, plain);
    write_cells(out + last + 1, stride, LANES, none, plain);
}

INLINE vec match_odds(const real *odds, const int64_t *letters, ptrdiff_t k)
{
    vec v = {0};
    DJ_UNROLL
    for (int j = 0; j < LANES; j++)
        v[j] = odds[letters[k + j] + k + j];
    return v;
}

INLINE void forward_cells(const dj_profile *profile, const dj_diagonal *diagonal,
                          const double *far, const double *near, double *out, int plain)
{
    const real *transitions = profile->transitions, *odds = profile->odds;
    const int64_t *letters = diagonal->letters;
    ptrdiff_t stride = profile->stride, first = diagonal->first, last = diagonal->last;
    for (ptrdiff_t k = first; k <= last; k += LANES) {
        vec arriving[3], exponents[3];
        DJ_UNROLL
        for (int t = 0; t < 3; t++) {
            ptrdiff_t node = t == 1 ? k : k - 1;
            const real *from = (t == 0 ? far : near) + node, *by = transitions + node;
            arriving[t] = PLANE(from, 0) * PLANE(by, t) + PLANE(from, 1) * PLANE(by, 3 + t) +
                          PLANE(from, 2) * PLANE(by, 6 + t);
            exponents[t] = PLANE(from, 3);
        }
        arriving[0] *= match_odds(odds, letters, k);
        write_cells(out + k, stride, LANES, gathered(arriving, exponents, plain), plain);
    }
    fence(out, stride, first, last, plain);
}

static void profile_forward(const dj_profile *profile, const dj_diagonal *diagonal,
                            const double *far, const double *near, double *out)
{
    diagonal->plain ? forward_cells(profile, diagonal, far, near, out, 1)
                    : forward_cells(profile, diagonal, far, near, out, 0);
}

INLINE void backward_cells(const dj_profile *profile, const dj_diagonal *diagonal,
                           const double *far, const double *near, double *out,
                           const double *forward, double factor, double exponent, double *pairs,
                           double *emitted, int plain)
{
    const real *transitions = profile->transitions, *odds = profile->odds;
    const int64_t *letters = diagonal->letters;
    ptrdiff_t stride = profile->stride, first = diagonal->first, last = diagonal->last;
    /* In the plain form, `factor` is the weight over the whole total. */
    const vec least = power_of_two(splat(exponent + NEGLIGIBLE));
    for (ptrdiff_t k = first; k <= last; k += LANES) {
        vec leaving[3] = {PLANE(far + k + 1, 0), PLANE(near + k, 1), PLANE(near + k + 1, 2)};
        vec exponents[3] = {PLANE(far + k + 1, 3), PLANE(near + k, 3), PLANE(near + k + 1, 3)};
        cells next = gathered(leaving, exponents, plain), here = next;
        vec level = next.exponent + PLANE(forward + k, 3) - exponent;
        mask counted = level > NEGLIGIBLE;
        if (plain) {
            vec behind = PLANE(forward + k, 0) + PLANE(forward + k, 1) + PLANE(forward + k, 2);
            counted = behind * (leaving[0] + leaving[1] + leaving[2]) > least;
        }
        lane_int any = 0;
        DJ_UNROLL
        for (int j = 0; j < LANES; j++)
            any |= counted[j];
        DJ_UNROLL
        for (int s = 0; s < 3; s++) {
            const real *by = transitions + k + 3 * s * stride;
            here.state[s] = PLANE(by, 0) * next.state[0] + PLANE(by, 1) * next.state[1] +
                            PLANE(by, 2) * next.state[2];
        }
        if (any) {
            vec scale = (vec)((mask)(plain ? splat(1) : power_of_two(level)) & counted) * factor;
            DJ_UNROLL
            for (int s = 0; s < 9; s++) {
                vec gain = PLANE(forward + k, s / 3) * scale * next.state[s % 3];
                store(pairs + k + s * stride, LANES, PLANE(pairs + k, s) + gain);
            }
            vec matched = PLANE(forward + k, 0) * scale * here.state[0];
            DJ_UNROLL
            for (int j = 0; j < LANES; j++)
                emitted[letters[k + j] + k + j] += matched[j];
        }
        here.state[0] *= match_odds(odds, letters, k);
        write_cells(out + k, stride, LANES, here, plain);
    }
    fence(out, stride, first, last, plain);
}

static void profile_backward(const dj_profile *profile, const dj_diagonal *diagonal,
                             const double *far, const double *near, double *out,
                             const double *forward, double factor, double exponent,
                             double *pairs, double *emitted)
{
    if (diagonal->plain)
        backward_cells(profile, diagonal, far, near, out, forward, factor, exponent, pairs,
                       emitted, 1);
    else
        backward_cells(profile, diagonal, far, near, out, forward, factor, exponent, pairs,
                       emitted, 0);
}

#undef PLANE
