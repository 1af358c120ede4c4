/* The passes over a multinomial's table that go between sweeps. Each takes a strip of rows at
 * a time, and keeps a strip for each column in the scratch space. */

#define EACH_COLUMN(l) for (ptrdiff_t l = 0; l < w.width; l++)

/* shares = softmax(theta + log_masses) along the rows, and `log_sum` is their logsumexp. */
static void find_shares(dj_words w, const strip *theta, strip *shares, strip *log_sum)
{
    strip top, total;
    fill_strip(&top, -INFINITY);
    fill_strip(&total, 0);
    EACH_COLUMN(l) {
        const real log_mass = w.log_masses[l];
        EACH_VECTOR(j) top.v[j] = larger(theta[l].v[j] + log_mass, top.v[j]);
    }
    EACH_COLUMN(l) {
        const real log_mass = w.log_masses[l];
        EACH_VECTOR(j) {
            vec x = larger(theta[l].v[j] + log_mass - top.v[j], splat(-30));
            total.v[j] += shares[l].v[j] = exp_within(x);
        }
    }
    EACH_VECTOR(j) {
        if (log_sum)
            log_sum->v[j] = top.v[j] + vec_log(total.v[j]);
        total.v[j] = 1 / total.v[j];
    }
    EACH_COLUMN(l) EACH_VECTOR(j) shares[l].v[j] *= total.v[j];
}

INLINE void read_rows(dj_words w, ptrdiff_t i, ptrdiff_t count, strip *theta, strip *mean)
{
    fill_strip(mean, 0);
    EACH_COLUMN(l) {
        read_strip(theta + l, (const real *)w.theta + i * w.width + l, w.width, count, 0);
        EACH_VECTOR(j) mean->v[j] += theta[l].v[j];
    }
    EACH_VECTOR(j) mean->v[j] /= (real)w.width;
}

/* A diagonal that bounds the Hessian of total * logsumexp, and is exact for two columns. */
INLINE vec bend(vec total, vec share) { return total * share * lesser(2 - 2 * share, splat(1)); }

INLINE void add_to_counts(dj_words w, ptrdiff_t i, ptrdiff_t count, real sign)
{
    const real *theta = w.theta, *response = w.response;
    real *restrict counts = w.counts;
    for (ptrdiff_t k = i * w.width; k < (i + count) * w.width; k++)
        counts[k] += sign * theta[k] / response[k];
}

static void words_step(const dj_words *words, void *scratch)
{
    const dj_words w = *words;
    strip *theta = vectors_in(scratch), *shares = theta + w.width;
    for (ptrdiff_t i = 0; i < w.n; i += STRIP) {
        const ptrdiff_t count = smaller(STRIP, w.n - i), at = i * w.width;
        strip total, ridge, mean, s;
        read_strip(&total, (const real *)w.totals + i, 1, count, 1);
        read_strip(&ridge, (const real *)w.stiffness + i, 1, count, 1);
        EACH_VECTOR(j) ridge.v[j] *= (real)w.ridge;
        read_rows(w, i, count, theta, &mean);
        find_shares(w, theta, shares, NULL);
        EACH_COLUMN(l) {
            read_strip(&s, (const real *)w.counts + at + l, w.width, count, 0);
            EACH_VECTOR(j) {
                vec pull = ridge.v[j] * (theta[l].v[j] - mean.v[j]);
                vec force = s.v[j] - total.v[j] * shares[l].v[j] - pull;
                vec own = bend(total.v[j], shares[l].v[j]), all = own + ridge.v[j];
                /* Upwards the curvature grows as exp does. This takes it at half the step. */
                theta[l].v[j] += force / (all + own / all * larger(force, splat(0)) / 2);
            }
            write_strip(theta + l, (real *)w.theta + at + l, w.width, count);
        }
        find_shares(w, theta, shares, NULL);
        EACH_COLUMN(l) {
            EACH_VECTOR(j) s.v[j] = 1 / (ridge.v[j] + bend(total.v[j], shares[l].v[j]));
            write_strip(&s, (real *)w.response + at + l, w.width, count);
        }
        add_to_counts(w, i, count, -1);
    }
}

static void words_settle(const dj_words *words, void *scratch, double *sums)
{
    const dj_words w = *words;
    strip *theta = vectors_in(scratch), *shares = theta + w.width;
    for (ptrdiff_t i = 0; i < w.n; i += STRIP) {
        const ptrdiff_t count = smaller(STRIP, w.n - i);
        real *rows = (real *)w.theta + i * w.width;
        strip total, base, copies, stiff, ridge, mean, shift;
        add_to_counts(w, i, count, 1);
        read_strip(&total, (const real *)w.totals + i, 1, count, 0);
        read_strip(&base, (const real *)w.base + i, 1, count, 0);
        read_strip(&copies, (const real *)w.copies + i, 1, count, 0);
        read_strip(&stiff, (const real *)w.stiffness + i, 1, count, 0);
        read_rows(w, i, count, theta, &mean);
        find_shares(w, theta, shares, &shift);
        EACH_VECTOR(j) {
            const mask used = total.v[j] > 0;
            shift.v[j] = choose(used, vec_log(total.v[j]) - base.v[j] - shift.v[j], splat(0));
            ridge.v[j] = choose(used, stiff.v[j] * (real)w.ridge, splat(1));
        }
        for (ptrdiff_t k = 0; k < count; k++)
            for (ptrdiff_t l = 0; l < w.width; l++)
                rows[k * w.width + l] += shift.x[k];
        EACH_COLUMN(l) {
            vec own[5] = {0};
            EACH_VECTOR(j) {
                vec share = shares[l].v[j], a = total.v[j] * share, direct = a * (1 - share);
                vec x = theta[l].v[j] + shift.v[j], apart = theta[l].v[j] - mean.v[j];
                own[0] += a;
                own[1] += a * share + direct * (direct / (ridge.v[j] + bend(total.v[j], share)));
                own[2] += copies.v[j] * x;
                own[3] += stiff.v[j] * x;
                own[4] += stiff.v[j] * apart * apart;
            }
            EACH(k, 5) sums[k * w.width + l] += fold_sum(own[k]);
        }
    }
}
