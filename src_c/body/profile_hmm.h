/* Forward and backward passes of a profile HMM, by anti-diagonals, whose cells are independent.
 *
 * Each cell has its own exponent. One scale for a whole row would lose a long run of deletions,
 * or the second of two strong hits, to underflow. Where the caller knows that a double's range is
 * enough, the `unscaled` forms skip the exponents.
 */

#define PLANE(p, s) load((p) + (s) * stride, LANES)
/* A cell with less than 2 to this power of the paths' weight is left out of the counts. */
#define MIN_LOG2_POSTERIOR -80

typedef struct {
    vec state[3], exponent;
} cells;

/* Brings three numbers to one exponent, with a sum between 1 and 2. */
INLINE cells rescale(const vec mantissas[3], const vec exponents[3])
{
    cells c;
    vec max_exponent = vec_max(vec_max(exponents[0], exponents[1]), exponents[2]);
    EACH(s, 3)
        c.state[s] = mantissas[s] * power_of_two(exponents[s] - max_exponent);
    vec sum = c.state[0] + c.state[1] + c.state[2];
    bits field = (bits)sum & (bits)splat(INFINITY);
    vec inverse = (vec)((bits)splat(0x1p1023) - field);
    EACH(s, 3)
        c.state[s] *= inverse;
    c.exponent = max_exponent + exponent_of(sum);
    return c;
}

INLINE cells make_cells(const vec mantissas[3], const vec exponents[3], int unscaled)
{
    return unscaled ? (cells){.state = {mantissas[0], mantissas[1], mantissas[2]}}
                 : rescale(mantissas, exponents);
}

INLINE void write_cells(real *p, ptrdiff_t stride, ptrdiff_t n, cells c, int unscaled)
{
    EACH(s, 3)
        store(p + s * stride, n, c.state[s]);
    if (!unscaled)
        store(p + 3 * stride, n, c.exponent);
}

/* The next diagonals read one cell before this one's, and a vector past them. */
INLINE void pad_diagonal(real *out, ptrdiff_t stride, ptrdiff_t first, ptrdiff_t last, int unscaled)
{
    cells empty = {.exponent = splat(DJ_ZERO_EXPONENT)};
    write_cells(out + first - 1, stride, 1, empty, unscaled);
    write_cells(out + last + 1, stride, LANES, empty, unscaled);
}

INLINE vec match_odds(const real *odds, const int64_t *letters, ptrdiff_t k)
{
    vec v = {0};
    EACH(j, LANES)
        v[j] = odds[letters[k + j] + k + j];
    return v;
}

INLINE void forward_cells(const dj_profile *profile, const dj_diagonal *diagonal,
                          const double *two_back, const double *one_back, double *out, int unscaled)
{
    const real *transitions = profile->transitions, *odds = profile->odds;
    const int64_t *letters = diagonal->letters;
    ptrdiff_t stride = profile->stride, first = diagonal->first, last = diagonal->last;
    for (ptrdiff_t k = first; k <= last; k += LANES) {
        vec incoming[3], exponents[3];
        EACH(t, 3) {
            ptrdiff_t node = t == 1 ? k : k - 1;
            const real *from = (t == 0 ? two_back : one_back) + node;
            const real *transition = transitions + node;
            incoming[t] = PLANE(from, 0) * PLANE(transition, t) + PLANE(from, 1) * PLANE(transition,
                                                                                         3 + t) +
                          PLANE(from, 2) * PLANE(transition, 6 + t);
            exponents[t] = PLANE(from, 3);
        }
        incoming[0] *= match_odds(odds, letters, k);
        write_cells(out + k, stride, LANES, make_cells(incoming, exponents, unscaled), unscaled);
    }
    pad_diagonal(out, stride, first, last, unscaled);
}

static void profile_forward(const dj_profile *profile, const dj_diagonal *diagonal,
                            const double *two_back, const double *one_back, double *out)
{
    diagonal->unscaled ? forward_cells(profile, diagonal, two_back, one_back, out, 1)
                    : forward_cells(profile, diagonal, two_back, one_back, out, 0);
}

INLINE void backward_cells(const dj_profile *profile, const dj_diagonal *diagonal,
                           const double *two_back, const double *one_back, double *out,
                           const double *forward, double factor, double exponent,
                           double *transition_counts, double *emission_counts, int unscaled)
{
    const real *transitions = profile->transitions, *odds = profile->odds;
    const int64_t *letters = diagonal->letters;
    ptrdiff_t stride = profile->stride, first = diagonal->first, last = diagonal->last;
    /* When unscaled, `factor` is the sequence's weight over its total odds. */
    const vec threshold = power_of_two(splat(exponent + MIN_LOG2_POSTERIOR));
    for (ptrdiff_t k = first; k <= last; k += LANES) {
        vec outgoing[3] = {PLANE(two_back + k + 1, 0), PLANE(one_back + k,
                                                             1), PLANE(one_back + k + 1, 2)};
        vec exponents[3] = {PLANE(two_back + k + 1, 3), PLANE(one_back + k,
                                                              3), PLANE(one_back + k + 1, 3)};
        cells next = make_cells(outgoing, exponents, unscaled), here = next;
        vec log2_posterior = next.exponent + PLANE(forward + k, 3) - exponent;
        mask counted = log2_posterior > MIN_LOG2_POSTERIOR;
        if (unscaled) {
            vec forward_sum = PLANE(forward + k, 0) + PLANE(forward + k, 1) + PLANE(forward + k, 2);
            counted = forward_sum * (outgoing[0] + outgoing[1] + outgoing[2]) > threshold;
        }
        lane_int any = 0;
        EACH(j, LANES)
            any |= counted[j];
        EACH(s, 3) {
            const real *transition = transitions + k + 3 * s * stride;
            here.state[s] = PLANE(transition, 0) * next.state[0] + PLANE(transition,
                                                                         1) * next.state[1] +
                            PLANE(transition, 2) * next.state[2];
        }
        if (any) {
            vec power = unscaled ? splat(1) : power_of_two(log2_posterior);
            vec scale = (vec)((mask)power & counted) * factor;
            EACH(s, 9) {
                vec count = PLANE(forward + k, s / 3) * scale * next.state[s % 3];
                store(transition_counts + k + s * stride, LANES,
                      PLANE(transition_counts + k, s) + count);
            }
            vec matched = PLANE(forward + k, 0) * scale * here.state[0];
            EACH(j, LANES)
                emission_counts[letters[k + j] + k + j] += matched[j];
        }
        here.state[0] *= match_odds(odds, letters, k);
        write_cells(out + k, stride, LANES, here, unscaled);
    }
    pad_diagonal(out, stride, first, last, unscaled);
}

static void profile_backward(const dj_profile *profile, const dj_diagonal *diagonal,
                             const double *two_back, const double *one_back, double *out,
                             const double *forward, double factor, double exponent,
                             double *transition_counts, double *emission_counts)
{
    if (diagonal->unscaled)
        backward_cells(profile, diagonal, two_back, one_back, out, forward, factor, exponent,
                       transition_counts, emission_counts, 1);
    else
        backward_cells(profile, diagonal, two_back, one_back, out, forward, factor, exponent,
                       transition_counts, emission_counts, 0);
}

#undef PLANE
