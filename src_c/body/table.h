/* Passes over a parameter table, a row for each column of the data and a column for each
 * component. A row stands for `copies` identical columns of the data. */

static void column_sums(const void *block, ptrdiff_t n, ptrdiff_t width, const void *weights,
                        double *sums)
{
    for (ptrdiff_t i = 0; i < n; i += STRIP) {
        ptrdiff_t count = smaller(STRIP, n - i);
        strip s, w;
        read_strip(&w, (const real *)weights + i, 1, count, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            vec total = {0};
            read_strip(&s, (const real *)block + i * width + l, width, count, 0);
            EACH_VECTOR(j) total += s.v[j] * w.v[j];
            sums[l] += lane_sum(total);
        }
    }
}

/* Adds exp(s) to total * exp(top). The top moves rarely: only when it is far too low. */
INLINE void add_exponentials(const strip *s, double *top, double *total)
{
    vec most = s->v[0], sum = {0};
    EACH_VECTOR(j) most = larger(s->v[j], most);
    real highest = most[0];
    for (int k = 1; k < LANES; k++)
        highest = most[k] > highest ? most[k] : highest;
    if (highest > *top + 20) {
        *total *= exp(*top - highest);
        *top = highest;
    }
    EACH_VECTOR(j) sum += vec_exp(s->v[j] - (real)*top);
    *total += lane_sum(sum);
}

static void table_partition(int link, const void *theta, ptrdiff_t n, ptrdiff_t width,
                            const void *base, const void *copies, const void *stiffness,
                            double *top, double *total, double *sums)
{
    for (ptrdiff_t i = 0; i < n; i += STRIP) {
        ptrdiff_t count = smaller(STRIP, n - i);
        strip s, b, m, stiff, at_base;
        read_strip(&stiff, (const real *)stiffness + i, 1, count, 0);
        read_strip(&b, (const real *)base + i, 1, count, -INFINITY);
        read_strip(&m, (const real *)copies + i, 1, count, 0);
        EACH_VECTOR(j) at_base.v[j] = link == DJ_LINK_SIGMOID ? vec_softplus(b.v[j]) : splat(0);
        for (ptrdiff_t l = 0; l < width; l++) {
            vec sum = {0}, stiff_sum = {0};
            read_strip(&s, (const real *)theta + i * width + l, width, count, 0);
            EACH_VECTOR(j) {
                sum += m.v[j] * s.v[j];
                stiff_sum += stiff.v[j] * s.v[j];
                s.v[j] += b.v[j];
            }
            sums[l] += lane_sum(sum);
            sums[width + l] += lane_sum(stiff_sum);
            if (link == DJ_LINK_EXP) {
                add_exponentials(&s, top + l, total + l);
            } else {
                sum = splat(0);
                EACH_VECTOR(j) sum += m.v[j] * (vec_softplus(s.v[j]) - at_base.v[j]);
                total[l] += lane_sum(sum);
            }
        }
    }
}

static double table_gradient(const dj_table_terms *terms, ptrdiff_t n, ptrdiff_t width, void *out)
{
    const dj_table_terms t = *terms;
    const real ridge = t.ridge, prior = t.prior;
    double squares = 0;
    for (ptrdiff_t i = 0; i < n; i += STRIP) {
        const real *theta = (const real *)t.theta + i * width;
        const real *counts = (const real *)t.counts + i * width;
        real *rows = (real *)out + i * width;
        ptrdiff_t count = smaller(STRIP, n - i);
        strip s, b, m, stiff, centre = {0};
        read_strip(&stiff, (const real *)t.stiffness + i, 1, count, 0);
        read_strip(&b, (const real *)t.base + i, 1, count, 0);
        read_strip(&m, (const real *)t.copies + i, 1, count, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            read_strip(&s, theta + l, width, count, 0);
            EACH_VECTOR(j) centre.v[j] += s.v[j];
        }
        EACH_VECTOR(j) centre.v[j] /= (real)width;

        for (ptrdiff_t l = 0; l < width; l++) {
            const real mass = t.mass[l], shift = t.shift[l], log_norm = t.log_norm[l];
            vec sum = {0};
            read_strip(&s, theta + l, width, count, 0);
            EACH_VECTOR(j) {
                vec mean = b.v[j], c = s.v[j] - centre.v[j] - shift;
                if (t.link == DJ_LINK_EXP)
                    mean = vec_exp(b.v[j] + s.v[j] - log_norm);
                else if (t.link == DJ_LINK_SIGMOID)
                    mean = m.v[j] * vec_sigmoid(b.v[j] + s.v[j]);
                sum += stiff.v[j] * c * c;
                s.v[j] = mass * mean + stiff.v[j] * ridge * c - m.v[j] * prior;
            }
            squares += lane_sum(sum);
            write_strip(&s, rows + l, width, count);
        }
        for (ptrdiff_t k = 0; k < count * width; k++)
            rows[k] -= counts[k];
    }
    return squares;
}
