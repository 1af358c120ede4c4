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
void check_hmm(ptrdiff_t n, ptrdiff_t m)
{
    begin(n, m);
    const ptrdiff_t stride = (m + DJ_MAX_LANES - 1) / DJ_MAX_LANES * DJ_MAX_LANES, half = n / 2;
    const double weight = 1.5;
    double *transitions = NEW(double, stride * stride), *transposed = NEW(double, stride * stride);
    double *emissions = NEW(double, N_LETTERS * stride);
    double *predicted = NEW(double, stride), *backward = NEW(double, stride);
    FOR(i, m) {
        FOR(j, m) transitions[i * stride + j] = uniform(0.01, 1);
        normalize(transitions + i * stride, m);
        FOR(j, m) transposed[j * stride + i] = transitions[i * stride + j];
        FOR(a, N_LETTERS) emissions[a * stride + i] = uniform(0.001, 0.1);
        predicted[i] = uniform(0.1, 1), backward[i] = 1;
    }
    int32_t *letters = NEW(int32_t, n);
    FOR(t, n) letters[t] = (int32_t)uniform(0, N_LETTERS);
#define EMITS(t, i) emissions[letters[t] * stride + (i)]

    double *alpha = NEW(double, n * m), *beta = doubles(n * m, 1, 1), *norm = NEW(double, n);
    double log_p = 0;
    FOR(t, n) {
        FOR(j, m) {
            double prior = t ? 0 : predicted[j];
            FOR(i, t ? m : 0) prior += alpha[(t - 1) * m + i] * transitions[i * stride + j];
            alpha[t * m + j] = prior * EMITS(t, j);
        }
        log_p += log(norm[t] = normalize(alpha + t * m, m));
    }
    double *wanted_xi = NEW(double, stride * stride);
    for (ptrdiff_t t = n - 2; t >= 0; t--)
        FOR(i, m) {
            beta[t * m + i] = 0;
            FOR(j, m) {
                double later = EMITS(t + 1, j) * beta[(t + 1) * m + j] / norm[t + 1];
                beta[t * m + i] += transitions[i * stride + j] * later;
                wanted_xi[i * stride + j] += weight * alpha[t * m + i] * later;
            }
        }

    dj_hmm hmm = {m, stride, transitions, transposed, emissions};
    double *rows = NEW(double, n * stride), *rest = rows + half * stride;
    double exponent = table->hmm_forward(&hmm, letters, half, predicted, rows, stride);
    exponent += table->hmm_forward(&hmm, letters + half, n - half, predicted, rest, stride);
    expect("hmm_forward", log(sum_of(predicted, m)) + exponent * log(2), log_p, 20 * n);
    FOR(t, n) FOR(i, m) {
        double normalized = rows[t * stride + i] / sum_of(rows + t * stride, m);
        expect("hmm_forward's rows", normalized, alpha[t * m + i], 4);
    }

    double *scratch = NEW(double, (2 * DJ_HMM_BATCH + 2) * stride);
    double *xi = NEW(double, stride * stride), *counts = NEW(double, N_LETTERS * stride);
    double *wanted_counts = NEW(double, N_LETTERS * stride);
    table->hmm_backward(&hmm, letters + half, n - half, 1, weight, backward, rest, scratch, xi,
                        counts);
    table->hmm_backward(&hmm, letters, half, 0, weight, backward, rows, scratch, xi, counts);
    FOR(t, n) FOR(i, m) {
        double posterior = alpha[t * m + i] * beta[t * m + i];
        wanted_counts[letters[t] * stride + i] += weight * posterior;
        expect("hmm_backward", rows[t * stride + i], posterior, 4 + n);
    }
    FOR(k, stride * stride) expect("hmm_backward's transitions", xi[k], wanted_xi[k], 20 * n);
    FOR(k, N_LETTERS * stride)
        expect("hmm_backward's emissions", counts[k], wanted_counts[k], 20 * n);
}
