/* Passes over a parameter table, with a row for each feature and a column for each component.
 * Row v stands for group_sizes[v] identical features. */

static void add_to_rows(const void *block, ptrdiff_t n, ptrdiff_t width, const void *terms,
                        void *out)
{
    const row_shape r = shape_of(width);
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *from = (const real *)block + i * width, term = ((const real *)terms)[i];
        real *to = (real *)out + i * width;
        if (width >= LANES)
            EACH_PART(j, r) store(to + start_of(r, j), LANES, part_of(from, r, j) + term);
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
    for (ptrdiff_t first = 0; first < n; first += WIDE_BATCH) {
        for (ptrdiff_t i = first; i < min_size(first + WIDE_BATCH, n); i++)
            EACH_PART(j, r) total[j] += weights[i] * part_of(block + i * r.width, r, j);
        flush_sums(total, r, sums);
    }
}

static void column_sums(const void *block, ptrdiff_t n, ptrdiff_t width, const void *weights,
                        double *sums)
{
    if (is_wide(width)) {
        wide_column_sums(block, n, shape_of(width), weights, sums);
        return;
    }
    for (ptrdiff_t i = 0; i < n; i += TILE) {
        ptrdiff_t count = min_size(TILE, n - i);
        tile s, w;
        read_tile(&w, (const real *)weights + i, 1, count, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            vec total = {0};
            read_tile(&s, (const real *)block + i * width + l, width, count, 0);
            EACH_VECTOR(j) total += s.v[j] * w.v[j];
            sums[l] += sum_in_double(total);
        }
    }
}

/* A sum is kept as total * exp(offset). The offset moves only when it is far too low. */
INLINE void raise_offset(real highest, double *offset, double *total)
{
    if (highest > *offset + 20) {
        *total *= exp(*offset - highest);
        *offset = highest;
    }
}

INLINE void add_exponentials(const tile *s, double *offset, double *total)
{
    vec maxima = s->v[0], sum = {0};
    EACH_VECTOR(j) maxima = vec_max(s->v[j], maxima);
    raise_offset(reduce_max(maxima), offset, total);
    EACH_VECTOR(j) sum += exp_clamped(s->v[j] - (real)*offset);
    *total += sum_in_double(sum);
}

/* Takes WIDE_BATCH rows of one vector of columns at a time, so the sums stay in registers. */
static void wide_partition(int link, const real *theta, ptrdiff_t n, row_shape r,
                           const real *pooled, const real *group_sizes, const real *penalty_factor,
                           double *offset, double *total, double *sums)
{
    vec sized[WIDE_VECTORS], factor[WIDE_VECTORS], maxima[WIDE_VECTORS], offsets[WIDE_VECTORS];
    vec terms[WIDE_VECTORS];
    for (ptrdiff_t first = 0; first < n; first += WIDE_BATCH) {
        const ptrdiff_t end = min_size(first + WIDE_BATCH, n);
        EACH_PART(j, r) {
            vec a = {0}, b = {0}, highest = splat(-INFINITY);
            for (ptrdiff_t i = first; i < end; i++) {
                vec x = part_of(theta + i * r.width, r, j);
                a += group_sizes[i] * x;
                b += penalty_factor[i] * x;
                highest = vec_max(x + pooled[i], highest);
            }
            sized[j] = a, factor[j] = b, maxima[j] = highest;
        }
        flush_sums(sized, r, sums);
        flush_sums(factor, r, sums + r.width);
        if (link == DJ_LINK_EXP) {
            for (ptrdiff_t l = 0; l < r.width; l++)
                raise_offset(column_of(maxima, r, l), offset + l, total + l);
            load_columns(offsets, offset, r);
            EACH_PART(j, r) {
                vec sum = {0};
                for (ptrdiff_t i = first; i < end; i++)
                    sum += exp_clamped(part_of(theta + i * r.width, r, j) + pooled[i] - offsets[j]);
                terms[j] = sum;
            }
        } else {
            tile pooled_softplus;
            read_tile(&pooled_softplus, pooled + first, 1, end - first, 0);
            EACH_VECTOR(j) pooled_softplus.v[j] = vec_softplus(pooled_softplus.v[j]);
            EACH_PART(j, r) {
                vec sum = {0};
                for (ptrdiff_t i = first; i < end; i++) {
                    vec x = part_of(theta + i * r.width, r, j) + pooled[i];
                    sum += group_sizes[i] * (vec_softplus(x) - pooled_softplus.x[i - first]);
                }
                terms[j] = sum;
            }
        }
        flush_sums(terms, r, total);
    }
}

static void table_partition(int link, const void *theta, ptrdiff_t n, ptrdiff_t width,
                            const void *pooled, const void *group_sizes, const void *penalty_factor,
                            double *offset, double *total, double *sums)
{
    if (is_wide(width)) {
        wide_partition(link, theta, n, shape_of(width), pooled, group_sizes, penalty_factor, offset,
                       total, sums);
        return;
    }
    for (ptrdiff_t i = 0; i < n; i += TILE) {
        ptrdiff_t count = min_size(TILE, n - i);
        tile s, b, m, factor, pooled_softplus;
        read_tile(&factor, (const real *)penalty_factor + i, 1, count, 0);
        read_tile(&b, (const real *)pooled + i, 1, count, -INFINITY);
        read_tile(&m, (const real *)group_sizes + i, 1, count, 0);
        EACH_VECTOR(j)
            pooled_softplus.v[j] = link == DJ_LINK_SIGMOID ? vec_softplus(b.v[j]) : splat(0);
        for (ptrdiff_t l = 0; l < width; l++) {
            vec sum = {0}, factor_sum = {0};
            read_tile(&s, (const real *)theta + i * width + l, width, count, 0);
            EACH_VECTOR(j) {
                sum += m.v[j] * s.v[j];
                factor_sum += factor.v[j] * s.v[j];
                s.v[j] += b.v[j];
            }
            sums[l] += sum_in_double(sum);
            sums[width + l] += sum_in_double(factor_sum);
            if (link == DJ_LINK_EXP) {
                add_exponentials(&s, offset + l, total + l);
            } else {
                sum = splat(0);
                EACH_VECTOR(j) sum += m.v[j] * (vec_softplus(s.v[j]) - pooled_softplus.v[j]);
                total[l] += sum_in_double(sum);
            }
        }
    }
}

INLINE vec mean_by_link(int link, vec pooled, vec theta, vec group_sizes, vec log_norm)
{
    if (link == DJ_LINK_EXP)
        return vec_exp(pooled + theta - log_norm);
    return link == DJ_LINK_SIGMOID ? group_sizes * vec_sigmoid(pooled + theta) : pooled;
}

static double wide_gradient(dj_table_terms t, ptrdiff_t n, row_shape r, real *out)
{
    const real *theta = t.theta, *counts = t.counts, *pooled = t.pooled;
    const real *group_sizes = t.group_sizes, *penalty_factor = t.penalty_factor;
    const real ridge = t.ridge, prior = t.prior;
    vec weight_sum[WIDE_VECTORS], shift[WIDE_VECTORS], log_norm[WIDE_VECTORS];
    load_columns(weight_sum, t.weight_sum, r);
    load_columns(shift, t.shift, r);
    load_columns(log_norm, t.log_norm, r);
    double squares = 0;
    for (ptrdiff_t first = 0; first < n; first += WIDE_BATCH) {
        const ptrdiff_t end = min_size(first + WIDE_BATCH, n);
        real center[WIDE_BATCH];
        for (ptrdiff_t i = first; i < end; i++)
            center[i - first] = row_sum(theta + i * r.width, r) * ((real)1 / r.width);
        EACH_PART(j, r) {
            vec sum = {0};
            for (ptrdiff_t i = first, at = i * r.width + start_of(r, j); i < end; i++) {
                vec x = load(theta + at, LANES), c = x - center[i - first] - shift[j];
                vec mean = mean_by_link(t.link, splat(pooled[i]), x, splat(group_sizes[i]),
                                        log_norm[j]);
                vec penalized = penalty_factor[i] * c;
                sum += penalized * c;
                x = weight_sum[j] * mean + ridge * penalized - group_sizes[i] * prior;
                store(out + at, LANES, x - load(counts + at, LANES));
                at += r.width;
            }
            squares += sum_in_double(without_overlap(sum, r, j));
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
    for (ptrdiff_t i = 0; i < n; i += TILE) {
        const real *theta = (const real *)t.theta + i * width;
        const real *counts = (const real *)t.counts + i * width;
        real *rows = (real *)out + i * width;
        ptrdiff_t count = min_size(TILE, n - i);
        tile s, b, m, factor, center = {0};
        read_tile(&factor, (const real *)t.penalty_factor + i, 1, count, 0);
        read_tile(&b, (const real *)t.pooled + i, 1, count, 0);
        read_tile(&m, (const real *)t.group_sizes + i, 1, count, 0);
        for (ptrdiff_t l = 0; l < width; l++) {
            read_tile(&s, theta + l, width, count, 0);
            EACH_VECTOR(j) center.v[j] += s.v[j];
        }
        EACH_VECTOR(j) center.v[j] /= (real)width;

        for (ptrdiff_t l = 0; l < width; l++) {
            const real weight_sum = t.weight_sum[l], shift = t.shift[l], log_norm = t.log_norm[l];
            vec sum = {0};
            read_tile(&s, theta + l, width, count, 0);
            EACH_VECTOR(j) {
                vec c = s.v[j] - center.v[j] - shift;
                vec mean = mean_by_link(t.link, b.v[j], s.v[j], m.v[j], splat(log_norm));
                sum += factor.v[j] * c * c;
                s.v[j] = weight_sum * mean + factor.v[j] * ridge * c - m.v[j] * prior;
            }
            squares += sum_in_double(sum);
            write_tile(&s, rows + l, width, count);
        }
        for (ptrdiff_t k = 0; k < count * width; k++)
            rows[k] -= counts[k];
    }
    return squares;
}
