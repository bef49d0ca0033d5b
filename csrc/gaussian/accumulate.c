/* Statistics for EM. Most frames owe most components nothing, so only the pairs that count are visited, with a
 * dimension in each lane. Sums are float32 within a run of tiles and float64 across runs. */
#include "gaussian/tile.h"

#define NEGLIGIBLE 1e-7f

enum { DIAGONAL_SPAN = 4, FULL_SPAN = 3 }; /* as many accumulators as fit in registers */
enum { FLOAT32_FRAMES = 32 * TILE_FRAMES };

/* One bit for each frame whose weight counts. */
FS_INLINE uint64_t frames_that_count(const tile_line *weights, int first, int last) {
    uint64_t bits = 0;
    for (int v = first; v < last; v++)
        bits |= (uint64_t)vi_bits(vf_abs(weights->vectors[v]) > NEGLIGIBLE) << v * FS_LANES;
    return bits;
}

FS_INLINE vf *moments_of(const fs_gaussian_plan *plan, const tile *t, size_t component) {
    return t->moments + component * moment_rows(plan) * (size_t)(plan->width / FS_LANES);
}

/* Adds a row of moments to its totals, from the vector that holds `dim` on. */
static void widen_row(double *totals, const vf *row, int dim, int n_dims) {
    for (dim -= dim % FS_LANES; dim + FS_LANES <= n_dims; dim += FS_LANES)
        vf_add_to_doubles(totals + dim, row[dim / FS_LANES]);
    for (; dim < n_dims; dim++) totals[dim] += ((const float *)row)[dim];
}

static void widen_moments(const fs_gaussian_plan *plan, tile *t, fs_mixture_stats *stats) {
    const int n_dims = plan->n_dims, n_rows = plan->full ? n_dims : 1;
    for (size_t k = 0; k < (size_t)plan->offsets[plan->n_pdfs]; k++) {
        if (!t->pending[k]) continue;
        t->pending[k] = false;
        const vf *moments = moments_of(plan, t, k);
        widen_row(stats->first + k * n_dims, moments, 0, n_dims);
        for (int row = 0; row < n_rows; row++)
            widen_row(stats->second + (k * n_rows + row) * n_dims, moments += plan->width / FS_LANES, row, n_dims);
    }
}

FS_INLINE void add_diagonal_span(const fs_gaussian_plan *plan, const tile *t, const float *mean, uint64_t frames,
                                 const float *weights, vf *moments, int dim, const int count) {
    const size_t width = (size_t)plan->width;
    vf first[DIAGONAL_SPAN] = {0}, second[DIAGONAL_SPAN] = {0};
    for (; frames; frames &= frames - 1) {
        size_t frame = (size_t)__builtin_ctzll(frames);
        FS_UNROLL for (int v = 0; v < count; v++) {
            vf deviation = vf_load(t->rows + frame * width + dim + v * FS_LANES) - vf_load(mean + dim + v * FS_LANES);
            vf weighted = deviation * weights[frame];
            first[v] += weighted;
            second[v] += weighted * deviation;
        }
    }
    FS_UNROLL for (int v = 0; v < count; v++) {
        moments[(size_t)dim / FS_LANES + v] += first[v];
        moments[(width + dim) / FS_LANES + v] += second[v];
    }
}

FS_INLINE void add_diagonal(const fs_gaussian_plan *plan, const tile *t, const float *mean, uint64_t frames,
                            const float *weights, vf *moments) {
    int dim = 0;
    for (; plan->width - dim >= DIAGONAL_SPAN * FS_LANES; dim += DIAGONAL_SPAN * FS_LANES)
        add_diagonal_span(plan, t, mean, frames, weights, moments, dim, DIAGONAL_SPAN);
    FS_UNROLL for (int count = 1; count < DIAGONAL_SPAN; count++)
        if (plan->width - dim == count * FS_LANES)
            add_diagonal_span(plan, t, mean, frames, weights, moments, dim, count);
}

FS_INLINE void add_products(const tile *t, size_t width, int n_frames, vf *moments, int row, int dim, const int count) {
    vf sums[FULL_ROWS][FULL_SPAN] = {0};
    for (size_t frame = 0; frame < (size_t)n_frames; frame++) {
        FS_UNROLL for (int r = 0; r < FULL_ROWS; r++) {
            float weighted = t->weighted[frame * width + row + r];
            FS_UNROLL for (int v = 0; v < count; v++)
                sums[r][v] += weighted * vf_load(t->deviations + frame * width + dim + v * FS_LANES);
        }
    }
    FS_UNROLL for (int r = 0; r < FULL_ROWS; r++)
        FS_UNROLL for (int v = 0; v < count; v++) moments[((1 + row + r) * width + dim) / FS_LANES + v] += sums[r][v];
}

static void add_full(const fs_gaussian_plan *plan, const tile *t, const float *mean, uint64_t frames,
                     const float *weights, vf *moments) {
    const int width = plan->width, n_frames = __builtin_popcountll(frames);
    float *rows = t->rows, *deviations = t->deviations, *products = t->weighted; /* or each store would reload them */
    for (int dim = 0; dim < width; dim += FS_LANES) {
        vf centre = vf_load(mean + dim), first = vf_splat(0);
        size_t at = (size_t)dim;
        for (uint64_t rest = frames; rest; rest &= rest - 1, at += (size_t)width) {
            size_t frame = (size_t)__builtin_ctzll(rest);
            vf deviation = vf_load(rows + frame * width + dim) - centre, weighted = deviation * weights[frame];
            vf_store(deviations + at, deviation);
            vf_store(products + at, weighted);
            first += weighted;
        }
        moments[dim / FS_LANES] += first;
    }
    for (int row = 0; row < plan->n_dims; row += FULL_ROWS) {
        int dim = row / FS_LANES * FS_LANES;
        for (; width - dim >= FULL_SPAN * FS_LANES; dim += FULL_SPAN * FS_LANES)
            add_products(t, (size_t)width, n_frames, moments, row, dim, FULL_SPAN);
        FS_UNROLL for (int count = 1; count < FULL_SPAN; count++)
            if (width - dim == count * FS_LANES) add_products(t, (size_t)width, n_frames, moments, row, dim, count);
    }
}

/* Shares each frame's weight among the pdf's components. Lanes past the tile's last frame must have no weight. */
static void add_pdf(const fs_gaussian_plan *plan, tile *t, int pdf, const tile_line *weights, bool with_likelihood,
                    fs_mixture_stats *stats) {
    uint64_t frames = frames_that_count(weights, 0, t->n_vectors);
    if (!frames) return;
    const int first = __builtin_ctzll(frames) / FS_LANES, last = (63 - __builtin_clzll(frames)) / FS_LANES + 1;
    const int size = plan->offsets[pdf + 1] - plan->offsets[pdf];
    tile_line scores, shares;
    if (size > 1 || with_likelihood) {
        score_pdf(plan, t, pdf, first, last, &scores, &shares);
    } else {
        for (int v = first; v < last; v++) shares.vectors[v] = t->components->vectors[v] = vf_splat(1);
    }
    for (int v = first; v < last; v++) shares.vectors[v] = weights->vectors[v] / shares.vectors[v];
    if (with_likelihood) {
        double lanes[FS_LANES] = {0};
        for (int v = first; v < last; v++) vf_add_to_doubles(lanes, scores.vectors[v] * weights->vectors[v]);
        for (int lane = 0; lane < FS_LANES; lane++) stats->log_likelihood += lanes[lane];
    }
    for (int k = 0; k < size; k++) {
        tile_line *posteriors = &t->components[k];
        vf count = vf_splat(0);
        for (int v = first; v < last; v++) count += posteriors->vectors[v] *= shares.vectors[v];
        if (!(frames = frames_that_count(posteriors, first, last))) continue;
        size_t component = (size_t)(plan->offsets[pdf] + k);
        stats->counts[component] += vf_sum(count);
        vf *moments = moments_of(plan, t, component);
        if (!t->pending[component]) memset(moments, 0, sizeof(float) * moment_rows(plan) * (size_t)plan->width);
        t->pending[component] = true;
        const float *mean = plan->means + component * plan->width;
        if (plan->full) add_full(plan, t, mean, frames, posteriors->frames, moments);
        else add_diagonal(plan, t, mean, frames, posteriors->frames, moments);
    }
}

static void add_by_posteriors(const fs_gaussian_plan *plan, tile *t, const float *posteriors, fs_mixture_stats *stats) {
    const ptrdiff_t stride = plan->n_pdfs;
    for (int pdf = 0; pdf < plan->n_pdfs; pdf += 4) {
        tile_line lines[4];
        int n_lines = plan->n_pdfs - pdf < 4 ? plan->n_pdfs - pdf : 4, frame = 0;
        for (; n_lines == 4 && frame + FS_LANES <= t->n_frames; frame += FS_LANES) {
            vf columns[4];
            vf_load_columns4(posteriors + frame * stride + pdf, stride, columns);
            FS_UNROLL for (int c = 0; c < 4; c++) lines[c].vectors[frame / FS_LANES] = columns[c];
        }
        for (int c = 0; c < n_lines; c++) {
            for (int rest = frame; rest < t->n_vectors * FS_LANES; rest++)
                lines[c].frames[rest] = rest < t->n_frames ? posteriors[rest * stride + pdf + c] : 0;
            add_pdf(plan, t, pdf + c, &lines[c], false, stats);
        }
    }
}

static void add_by_assignments(const fs_gaussian_plan *plan, tile *t, const int32_t *assignments,
                               fs_mixture_stats *stats) {
    vi pdfs[TILE_VECTORS];
    memset(pdfs, -1, sizeof pdfs);
    memcpy(pdfs, assignments, sizeof(int32_t) * (size_t)t->n_frames);
    uint64_t done = 0;
    for (int frame = 0; frame < t->n_frames; frame++) {
        int32_t pdf = assignments[frame];
        if (done >> frame & 1 || pdf < 0 || pdf >= plan->n_pdfs) continue;
        tile_line weights;
        for (int v = 0; v < t->n_vectors; v++) weights.vectors[v] = (vf)((pdfs[v] == pdf) & (vi)vf_splat(1));
        done |= frames_that_count(&weights, 0, t->n_vectors);
        add_pdf(plan, t, pdf, &weights, false, stats);
    }
}

static void add_to_all(const fs_gaussian_plan *plan, tile *t, fs_mixture_stats *stats) {
    tile_line weights;
    for (int frame = 0; frame < TILE_FRAMES; frame++) weights.frames[frame] = frame < t->n_frames;
    for (int pdf = 0; pdf < plan->n_pdfs; pdf++) add_pdf(plan, t, pdf, &weights, true, stats);
}

bool accumulate_frames(const fs_gaussian_plan *plan, const fs_frames *frames, const fs_membership *membership,
                       fs_mixture_stats *stats, void *workspace) {
    fs_arena arena = fs_arena_on(workspace);
    tile t = lay_out_tile(plan, &arena);
    memset(t.pending, false, sizeof(bool) * (size_t)plan->offsets[plan->n_pdfs]);
    fs_float_mode mode = fs_flush_subnormals();
    bool finite = true;
    for (ptrdiff_t start = 0; start < frames->count && (finite = load_tile(plan, frames, start, &t));
         start += TILE_FRAMES) {
        if (membership->posteriors) add_by_posteriors(plan, &t, membership->posteriors + start * plan->n_pdfs, stats);
        else if (membership->assignments) add_by_assignments(plan, &t, membership->assignments + start, stats);
        else add_to_all(plan, &t, stats);
        if ((start + TILE_FRAMES) % FLOAT32_FRAMES == 0) widen_moments(plan, &t, stats);
    }
    widen_moments(plan, &t, stats);
    fs_restore_float_mode(mode);
    return finite;
}
