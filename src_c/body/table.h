/* Passes over a parameter table, a row for each column of the data and a column for each
 * component. A row stands for `copies` identical columns of the data. */

static void add_to_rows(const void *block, ptrdiff_t n, ptrdiff_t width, const void *terms,
                        void *out)
{
    const row_shape r = shape_of(width);
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *from = (const real *)block + i * width, term = ((const real *)terms)[i];
        real *to = (real *)out + i * width;
        if (width >= LANES)
            ALONG(j, r) store(to + start_of(r, j), LANES, part_of(from, r, j) + term);
        else
            for (ptrdiff_t l = 0; l < width; l++)
                to[l] = from[l] + term;
    }
}

static void row_sums(const void *block, ptrdiff_t n, ptrdiff_t width, void *out)
{
    const row_shape r = shape_of(width);
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *row = (const real *)block + i * width;
        real sum = 0;
        if (width >= LANES)
            sum = row_sum(row, r);
        else
            for (ptrdiff_t l = 0; l < width; l++)
                sum += row[l];
        ((real *)out)[i] = sum;
    }
}

static void wide_column_sums(const real *block, ptrdiff_t n, row_shape r, const real *weights,
                             double *sums)
{
    vec total[WIDE_VECTORS] = {0};
    for (ptrdiff_t first = 0; first < n; first += WIDE_RUN) {
        for (ptrdiff_t i = first; i < smaller(first + WIDE_RUN, n); i++)
            ALONG(j, r) total[j] += weights[i] * part_of(block + i * r.width, r, j);
        flush(total, r, sums);
    }
}

static void column_sums(const void *block, ptrdiff_t n, ptrdiff_t width, const void *weights,
                        double *sums)
{
    if (is_wide(width)) {
        wide_column_sums(block, n, shape_of(width), weights, sums);
        return;
    }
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

/* A sum is kept as total * exp(top). The top moves rarely: only when it is far too low. */
INLINE void make_room(real highest, double *top, double *total)
{
    if (highest > *top + 20) {
        *total *= exp(*top - highest);
        *top = highest;
    }
}

INLINE void add_exponentials(const strip *s, double *top, double *total)
{
    vec most = s->v[0], sum = {0};
    EACH_VECTOR(j) most = larger(s->v[j], most);
    make_room(fold_max(most), top, total);
    EACH_VECTOR(j) sum += exp_floored(s->v[j] - (real)*top);
    *total += lane_sum(sum);
}

/* Down WIDE_RUN rows a vector of columns at a time, so that the sums stay in registers. */
static void wide_partition(int link, const real *theta, ptrdiff_t n, row_shape r, const real *base,
                           const real *copies, const real *stiffness, double *top, double *total,
                           double *sums)
{
    vec plain[WIDE_VECTORS], stiff[WIDE_VECTORS], most[WIDE_VECTORS], tops[WIDE_VECTORS];
    vec terms[WIDE_VECTORS];
    for (ptrdiff_t first = 0; first < n; first += WIDE_RUN) {
        const ptrdiff_t end = smaller(first + WIDE_RUN, n);
        ALONG(j, r) {
            vec a = {0}, b = {0}, highest = splat(-INFINITY);
            for (ptrdiff_t i = first; i < end; i++) {
                vec x = part_of(theta + i * r.width, r, j);
                a += copies[i] * x;
                b += stiffness[i] * x;
                highest = larger(x + base[i], highest);
            }
            plain[j] = a, stiff[j] = b, most[j] = highest;
        }
        flush(plain, r, sums);
        flush(stiff, r, sums + r.width);
        if (link == DJ_LINK_EXP) {
            for (ptrdiff_t l = 0; l < r.width; l++)
                make_room(column_of(most, r, l), top + l, total + l);
            spread_out(tops, top, r);
            ALONG(j, r) {
                vec sum = {0};
                for (ptrdiff_t i = first; i < end; i++)
                    sum += exp_floored(part_of(theta + i * r.width, r, j) + base[i] - tops[j]);
                terms[j] = sum;
            }
        } else {
            strip at_base;
            read_strip(&at_base, base + first, 1, end - first, 0);
            EACH_VECTOR(j) at_base.v[j] = vec_softplus(at_base.v[j]);
            ALONG(j, r) {
                vec sum = {0};
                for (ptrdiff_t i = first; i < end; i++) {
                    vec x = part_of(theta + i * r.width, r, j) + base[i];
                    sum += copies[i] * (vec_softplus(x) - at_base.x[i - first]);
                }
                terms[j] = sum;
            }
        }
        flush(terms, r, total);
    }
}

static void table_partition(int link, const void *theta, ptrdiff_t n, ptrdiff_t width,
                            const void *base, const void *copies, const void *stiffness,
                            double *top, double *total, double *sums)
{
    if (is_wide(width)) {
        wide_partition(link, theta, n, shape_of(width), base, copies, stiffness, top, total, sums);
        return;
    }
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

INLINE vec mean_by_link(int link, vec base, vec theta, vec copies, vec log_norm)
{
    if (link == DJ_LINK_EXP)
        return vec_exp(base + theta - log_norm);
    return link == DJ_LINK_SIGMOID ? copies * vec_sigmoid(base + theta) : base;
}

static double wide_gradient(dj_table_terms t, ptrdiff_t n, row_shape r, real *out)
{
    const real *theta = t.theta, *counts = t.counts, *base = t.base, *copies = t.copies;
    const real *stiffness = t.stiffness, ridge = t.ridge, prior = t.prior;
    vec mass[WIDE_VECTORS], shift[WIDE_VECTORS], log_norm[WIDE_VECTORS];
    spread_out(mass, t.mass, r);
    spread_out(shift, t.shift, r);
    spread_out(log_norm, t.log_norm, r);
    double squares = 0;
    for (ptrdiff_t first = 0; first < n; first += WIDE_RUN) {
        const ptrdiff_t end = smaller(first + WIDE_RUN, n);
        real centre[WIDE_RUN];
        for (ptrdiff_t i = first; i < end; i++)
            centre[i - first] = row_sum(theta + i * r.width, r) * ((real)1 / r.width);
        ALONG(j, r) {
            vec sum = {0};
            for (ptrdiff_t i = first, at = i * r.width + start_of(r, j); i < end; i++) {
                vec x = load(theta + at, LANES), c = x - centre[i - first] - shift[j];
                vec mean = mean_by_link(t.link, splat(base[i]), x, splat(copies[i]), log_norm[j]);
                vec pull = stiffness[i] * c;
                sum += pull * c;
                x = mass[j] * mean + ridge * pull - copies[i] * prior;
                store(out + at, LANES, x - load(counts + at, LANES));
                at += r.width;
            }
            squares += lane_sum(once(sum, r, j));
        }
    }
    return squares;
}

static double table_gradient(const dj_table_terms *terms, ptrdiff_t n, ptrdiff_t width, void *out)
{
    const dj_table_terms t = *terms;
    if (is_wide(width))
        return wide_gradient(t, n, shape_of(width), out);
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
                vec c = s.v[j] - centre.v[j] - shift;
                vec mean = mean_by_link(t.link, b.v[j], s.v[j], m.v[j], splat(log_norm));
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
