/* The passes over a multinomial's table between epochs of dual coordinate descent. Each takes 64
 * rows at a time, and keeps a tile for each column in the scratch space. */

#define EACH_COLUMN(l) for (ptrdiff_t l = 0; l < w.width; l++)

/* probs = softmax(theta + log_multipliers) along the rows, and `log_sum` is their logsumexp. */
static void row_softmax(dj_multinomial w, const tile *theta, tile *probs, tile *log_sum)
{
    tile row_max, total;
    fill_tile(&row_max, -INFINITY);
    fill_tile(&total, 0);
    EACH_COLUMN(l) {
        const real log_multiplier = w.log_multipliers[l];
        EACH_VECTOR(j) row_max.v[j] = vec_max(theta[l].v[j] + log_multiplier, row_max.v[j]);
    }
    EACH_COLUMN(l) {
        const real log_multiplier = w.log_multipliers[l];
        EACH_VECTOR(j) {
            vec x = vec_max(theta[l].v[j] + log_multiplier - row_max.v[j], splat(-30));
            total.v[j] += probs[l].v[j] = exp_in_range(x);
        }
    }
    EACH_VECTOR(j) {
        if (log_sum)
            log_sum->v[j] = row_max.v[j] + vec_log(total.v[j]);
        total.v[j] = 1 / total.v[j];
    }
    EACH_COLUMN(l) EACH_VECTOR(j) probs[l].v[j] *= total.v[j];
}

INLINE void read_rows(dj_multinomial w, ptrdiff_t i, ptrdiff_t count, tile *theta, tile *mean)
{
    fill_tile(mean, 0);
    EACH_COLUMN(l) {
        read_tile(theta + l, (const real *)w.theta + i * w.width + l, w.width, count, 0);
        EACH_VECTOR(j) mean->v[j] += theta[l].v[j];
    }
    EACH_VECTOR(j) mean->v[j] /= (real)w.width;
}

/* A diagonal that bounds the Hessian of total * logsumexp, and is exact for two columns. */
INLINE vec curvature_bound(vec total, vec prob)
{
    return total * prob * vec_min(2 - 2 * prob, splat(1));
}

INLINE void add_to_counts(dj_multinomial w, ptrdiff_t i, ptrdiff_t count, real sign)
{
    const real *theta = w.theta, *inv_hessian_diag = w.inv_hessian_diag;
    real *restrict counts = w.counts;
    for (ptrdiff_t k = i * w.width; k < (i + count) * w.width; k++)
        counts[k] += sign * theta[k] / inv_hessian_diag[k];
}

static void multinomial_newton_step(const dj_multinomial *table, void *scratch)
{
    const dj_multinomial w = *table;
    tile *theta = align_to_vector(scratch), *probs = theta + w.width;
    for (ptrdiff_t i = 0; i < w.n; i += TILE) {
        const ptrdiff_t count = min_size(TILE, w.n - i), at = i * w.width;
        tile total, ridge, mean, s;
        read_tile(&total, (const real *)w.totals + i, 1, count, 1);
        read_tile(&ridge, (const real *)w.penalty_factor + i, 1, count, 1);
        EACH_VECTOR(j) ridge.v[j] *= (real)w.ridge;
        read_rows(w, i, count, theta, &mean);
        row_softmax(w, theta, probs, NULL);
        EACH_COLUMN(l) {
            read_tile(&s, (const real *)w.counts + at + l, w.width, count, 0);
            EACH_VECTOR(j) {
                vec penalty = ridge.v[j] * (theta[l].v[j] - mean.v[j]);
                vec descent = s.v[j] - total.v[j] * probs[l].v[j] - penalty;
                vec curvature = curvature_bound(total.v[j], probs[l].v[j]);
                vec hessian = curvature + ridge.v[j];
                /* The curvature grows exponentially with theta, so use that at half the step. */
                theta[l].v[j] +=
                    descent / (hessian + curvature / hessian * vec_max(descent, splat(0)) / 2);
            }
            write_tile(theta + l, (real *)w.theta + at + l, w.width, count);
        }
        row_softmax(w, theta, probs, NULL);
        EACH_COLUMN(l) {
            EACH_VECTOR(j) s.v[j] = 1 / (ridge.v[j] + curvature_bound(total.v[j], probs[l].v[j]));
            write_tile(&s, (real *)w.inv_hessian_diag + at + l, w.width, count);
        }
        add_to_counts(w, i, count, -1);
    }
}

static void multinomial_normalize(const dj_multinomial *table, void *scratch, double *sums)
{
    const dj_multinomial w = *table;
    tile *theta = align_to_vector(scratch), *probs = theta + w.width;
    for (ptrdiff_t i = 0; i < w.n; i += TILE) {
        const ptrdiff_t count = min_size(TILE, w.n - i);
        real *rows = (real *)w.theta + i * w.width;
        tile total, pooled, group_sizes, factor, ridge, mean, shift;
        add_to_counts(w, i, count, 1);
        read_tile(&total, (const real *)w.totals + i, 1, count, 0);
        read_tile(&pooled, (const real *)w.pooled + i, 1, count, 0);
        read_tile(&group_sizes, (const real *)w.group_sizes + i, 1, count, 0);
        read_tile(&factor, (const real *)w.penalty_factor + i, 1, count, 0);
        read_rows(w, i, count, theta, &mean);
        row_softmax(w, theta, probs, &shift);
        EACH_VECTOR(j) {
            const mask used = total.v[j] > 0;
            shift.v[j] = blend(used, vec_log(total.v[j]) - pooled.v[j] - shift.v[j], splat(0));
            ridge.v[j] = blend(used, factor.v[j] * (real)w.ridge, splat(1));
        }
        for (ptrdiff_t k = 0; k < count; k++)
            for (ptrdiff_t l = 0; l < w.width; l++)
                rows[k * w.width + l] += shift.x[k];
        EACH_COLUMN(l) {
            vec partial[5] = {0};
            EACH_VECTOR(j) {
                vec prob = probs[l].v[j], a = total.v[j] * prob, variance = a * (1 - prob);
                vec x = theta[l].v[j] + shift.v[j], deviation = theta[l].v[j] - mean.v[j];
                partial[0] += a;
                partial[1] += a * prob +
                    variance * (variance / (ridge.v[j] + curvature_bound(total.v[j], prob)));
                partial[2] += group_sizes.v[j] * x;
                partial[3] += factor.v[j] * x;
                partial[4] += factor.v[j] * deviation * deviation;
            }
            EACH(k, 5) sums[k * w.width + l] += reduce_sum(partial[k]);
        }
    }
}
