#include "check.h"

enum { N_LETTERS = 4 };

static double sum_of(const double *x, ptrdiff_t n)
{
    double sum = 0;
    FOR(i, n) sum += x[i];
    return sum;
}

static double normalize(double *x, ptrdiff_t n)
{
    double sum = sum_of(x, n);
    FOR(i, n) x[i] /= sum;
    return sum;
}

/* Each recursion is called on two halves, as it is on the blocks of a long sequence. */
void check_chain(ptrdiff_t n, ptrdiff_t m)
{
    begin(n, m);
    const ptrdiff_t stride = (m + DJ_MOST_LANES - 1) / DJ_MOST_LANES * DJ_MOST_LANES, half = n / 2;
    const double weight = 1.5;
    double *moves = NEW(double, stride * stride), *transposed = NEW(double, stride * stride);
    double *emissions = NEW(double, N_LETTERS * stride);
    double *ahead = NEW(double, stride), *behind = NEW(double, stride);
    FOR(i, m) {
        FOR(j, m) moves[i * stride + j] = uniform(0.01, 1);
        normalize(moves + i * stride, m);
        FOR(j, m) transposed[j * stride + i] = moves[i * stride + j];
        FOR(a, N_LETTERS) emissions[a * stride + i] = uniform(0.001, 0.1);
        ahead[i] = uniform(0.1, 1), behind[i] = 1;
    }
    int32_t *letters = NEW(int32_t, n);
    FOR(t, n) letters[t] = (int32_t)uniform(0, N_LETTERS);
#define EMITS(t, i) emissions[letters[t] * stride + (i)]

    double *alpha = NEW(double, n * m), *beta = doubles(n * m, 1, 1), *norm = NEW(double, n);
    double log_p = 0;
    FOR(t, n) {
        FOR(j, m) {
            double reach = t ? 0 : ahead[j];
            FOR(i, t ? m : 0) reach += alpha[(t - 1) * m + i] * moves[i * stride + j];
            alpha[t * m + j] = reach * EMITS(t, j);
        }
        log_p += log(norm[t] = normalize(alpha + t * m, m));
    }
    double *wanted_pairs = NEW(double, stride * stride);
    for (ptrdiff_t t = n - 2; t >= 0; t--)
        FOR(i, m) {
            beta[t * m + i] = 0;
            FOR(j, m) {
                double later = EMITS(t + 1, j) * beta[(t + 1) * m + j] / norm[t + 1];
                beta[t * m + i] += moves[i * stride + j] * later;
                wanted_pairs[i * stride + j] += weight * alpha[t * m + i] * later;
            }
        }

    dj_chain chain = {m, stride, moves, transposed, emissions};
    double *rows = NEW(double, n * stride), *rest = rows + half * stride;
    double exponent = table->chain_forward(&chain, letters, half, ahead, rows, stride);
    exponent += table->chain_forward(&chain, letters + half, n - half, ahead, rest, stride);
    expect("chain_forward", log(sum_of(ahead, m)) + exponent * log(2), log_p, 20 * n);
    FOR(t, n) FOR(i, m) {
        double share = rows[t * stride + i] / sum_of(rows + t * stride, m);
        expect("chain_forward's rows", share, alpha[t * m + i], 4);
    }

    double *scratch = NEW(double, (2 * DJ_CHAIN_BATCH + 2) * stride);
    double *pairs = NEW(double, stride * stride), *emitted = NEW(double, N_LETTERS * stride);
    double *wanted_emitted = NEW(double, N_LETTERS * stride);
    table->chain_backward(&chain, letters + half, n - half, 1, weight, behind, rest, scratch, pairs,
                          emitted);
    table->chain_backward(&chain, letters, half, 0, weight, behind, rows, scratch, pairs, emitted);
    FOR(t, n) FOR(i, m) {
        double posterior = alpha[t * m + i] * beta[t * m + i];
        wanted_emitted[letters[t] * stride + i] += weight * posterior;
        expect("chain_backward", rows[t * stride + i], posterior, 4 + n);
    }
    FOR(k, stride * stride) expect("chain_backward's pairs", pairs[k], wanted_pairs[k], 20 * n);
    FOR(k, N_LETTERS * stride)
        expect("chain_backward's letters", emitted[k], wanted_emitted[k], 20 * n);
}
