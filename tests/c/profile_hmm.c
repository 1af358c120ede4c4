#include "check.h"

enum { N_LETTERS = 4, MATCH = 0, INSERT, DELETE };

/* A profile and a sequence. Node k is at index k + 1 of a plane. */
typedef struct {
    ptrdiff_t n, length, stride;
    double *transitions, *odds;
    int32_t *letters;
} problem;

/* The log of the total odds; the counts of transitions, and of matched letters. */
typedef struct {
    double log_total, *xi, *counts;
} answer;

static const double WEIGHT = 1.5;

#define AT(plane, k) ((plane) * p.stride + (k) + 1)
#define LOG_TRANSITION(k, s, t) log(p.transitions[AT(3 * (s) + (t), k)])
#define LOG_ODDS(i, k) log(p.odds[AT(p.letters[(i) - 1], k)])
/* i letters are consumed, at node k, in state s. */
#define CELL(i, k, s) (((i) * (p.length + 1) + (k)) * 3 + (s))

/* Row by row, in logs. */
static answer by_rows(problem p)
{
    answer a = {-INFINITY, NEW(double, 9 * p.stride), NEW(double, (N_LETTERS + 1) * p.stride)};
    const ptrdiff_t size = CELL(p.n + 1, 0, 0);
    double *forward = NEW(double, size), *backward = NEW(double, size);
    FOR(c, size) forward[c] = backward[c] = -INFINITY;
    forward[0] = 0;
    FOR(i, p.n + 1) FOR(k, p.length + 1) FOR(s, 3) FOR(t, 3) {
        ptrdiff_t to_i = i + (t != DELETE), to_k = k + (t != INSERT);
        if (to_i <= p.n && to_k <= p.length) {
            double step = LOG_TRANSITION(k, s, t) + (t == MATCH ? LOG_ODDS(to_i, to_k) : 0);
            double *to = forward + CELL(to_i, to_k, t);
            *to = log_add(*to, forward[CELL(i, k, s)] + step);
        }
    }
    FOR(s, 3) {
        double ending = forward[CELL(p.n, p.length, s)] + LOG_TRANSITION(p.length, s, MATCH);
        a.log_total = log_add(a.log_total, ending);
    }
    for (ptrdiff_t i = p.n; i >= 0; i--)
        for (ptrdiff_t k = p.length; k >= 0; k--)
            FOR(s, 3) {
                double *here = backward + CELL(i, k, s);
                double before = forward[CELL(i, k, s)] - a.log_total;
                FOR(t, 3) {
                    ptrdiff_t to_i = i + (t != DELETE), to_k = k + (t != INSERT);
                    double later = t == MATCH && i == p.n && k == p.length ? 0 : -INFINITY;
                    if (to_i <= p.n && to_k <= p.length)
                        later = backward[CELL(to_i, to_k, t)] +
                                (t == MATCH ? LOG_ODDS(to_i, to_k) : 0);
                    *here = log_add(*here, LOG_TRANSITION(k, s, t) + later);
                    a.xi[AT(3 * s + t, k)] += WEIGHT * exp(before + later);
                }
                if (s == MATCH && i)
                    a.counts[AT(p.letters[i - 1], k)] += WEIGHT * exp(before + *here);
            }
    return a;
}

/* Empty diagonals, numbered from -2. Each points at its node 0. */
#define DIAGONAL(cells, d) ((cells) + ((d) + 2) * 4 * p.stride + 1)

static double *diagonals(problem p, ptrdiff_t count)
{
    double *cells = NEW(double, count * 4 * p.stride);
    FOR(d, count) FOR(k, p.stride) cells[(4 * d + 3) * p.stride + k] = DJ_ZERO_EXPONENT;
    return cells;
}

static answer by_diagonals(problem p, int unscaled)
{
    answer a = {0, NEW(double, 9 * p.stride), NEW(double, (N_LETTERS + 1) * p.stride)};
    const ptrdiff_t stop = p.n + p.length + 1;
    dj_profile profile = {p.stride, p.transitions + 1, p.odds + 1};
    int64_t *reverse = NEW(int64_t, p.n + DJ_MAX_LANES);
    FOR(t, p.n + DJ_MAX_LANES)
        reverse[t] = p.stride * (t < p.n ? p.letters[p.n - 1 - t] : N_LETTERS);
    dj_diagonal *spans = NEW(dj_diagonal, stop);
    FOR(d, stop)
        spans[d] = (dj_diagonal){d > p.n ? d - p.n : 0, d < p.length ? d : p.length,
                                 reverse + (p.n - d), unscaled};

    double *f = diagonals(p, stop + 2), *b = diagonals(p, stop + 4);
    DIAGONAL(f, -2)[-1] = 1, DIAGONAL(f, -2)[3 * p.stride - 1] = 0;
    FOR(d, stop)
        table->profile_forward(&profile, spans + d, DIAGONAL(f, d - 2), DIAGONAL(f, d - 1),
                               DIAGONAL(f, d));
    double *end = DIAGONAL(f, stop - 1) + p.length, total = 0;
    FOR(s, 3) total += end[s * p.stride] * p.transitions[AT(3 * s + MATCH, p.length)];
    double exponent = unscaled ? 0 : end[3 * p.stride];
    a.log_total = log(total) + exponent * log(2);
    exponent += ilogb(total);
    total = unscaled ? total : scalbn(total, -ilogb(total));

    end = DIAGONAL(b, stop + 1) + p.length + 1;
    end[0] = 1, end[3 * p.stride] = 0;
    for (ptrdiff_t d = stop - 1; d >= 0; d--)
        table->profile_backward(&profile, spans + d, DIAGONAL(b, d + 2), DIAGONAL(b, d + 1),
                                DIAGONAL(b, d), DIAGONAL(f, d), WEIGHT / total, exponent,
                                a.xi + 1, a.counts + 1);
    return a;
}

/* Without `unscaled`, a long sequence's total is below the smallest double. */
void check_profile(ptrdiff_t n, ptrdiff_t length, int unscaled)
{
    begin(n, length);
    problem p = {n, length, length + 2 + DJ_MAX_LANES, 0, 0, NEW(int32_t, n)};
    p.transitions = NEW(double, 9 * p.stride), p.odds = doubles((N_LETTERS + 1) * p.stride, 1, 1);
    p.transitions[AT(MATCH, -1)] = 1;
    FOR(k, length + 1) FOR(s, 9) p.transitions[AT(s, k)] = uniform(0.02, unscaled ? 0.6 : 0.05);
    FOR(k, length) FOR(a, N_LETTERS) p.odds[AT(a, k + 1)] = exp(uniform(-2, 2));
    FOR(t, n) p.letters[t] = (int32_t)uniform(0, N_LETTERS);

    answer found = by_diagonals(p, unscaled), wanted = by_rows(p);
    /* The logs lose digits as they grow. */
    double scale = 20 * (10 + fabs(wanted.log_total));
    expect("profile_forward", found.log_total, wanted.log_total, scale);
    FOR(k, length + 1) {
        FOR(s, 9) {
            double count = wanted.xi[AT(s, k)];
            expect("profile_backward's transitions", found.xi[AT(s, k)], count,
                   scale * (1 + count));
        }
        FOR(a, N_LETTERS)
            expect("profile_backward's emissions", found.counts[AT(a, k)], wanted.counts[AT(a, k)],
                   scale);
    }
}
