/* Log-likelihoods, with a frame in each lane. */
#include "gaussian/tile.h"
#include "simd_math.h"

#define LOWEST_SCORE -1e20f /* keeps a hopeless frame's score finite, and sums of such scores too */

enum { DIAGONAL_VECTORS = TILE_VECTORS < 8 ? TILE_VECTORS : 8, FULL_VECTORS = 4 };

static void centre_rows(const fs_gaussian_plan *plan, const fs_frames *frames, ptrdiff_t start, tile *t) {
    const int n_dims = plan->n_dims, width = plan->width;
    const vi in_row = vi_lanes() < n_dims - (width - FS_LANES);
    for (int frame = 0; frame < t->n_frames; frame++) {
        ptrdiff_t at = (start + frame) * n_dims;
        float *row = t->rows + (size_t)frame * width;
        const float *single = frames->is_double ? NULL : (const float *)frames->values + at;
        if (single && at + width <= frames->count * n_dims) {
            /* Whole vectors run on into the next frame, which is masked off. */
            for (int dim = 0; dim < width; dim += FS_LANES) {
                vf centred = vf_load(single + dim) - vf_load(plan->centre32 + dim);
                vf_store(row + dim, dim + FS_LANES < width ? centred : (vf)((vi)centred & in_row));
            }
            continue;
        }
        vf_store(row + width - FS_LANES, vf_splat(0));
        if (single) {
            for (int dim = 0; dim < n_dims; dim++) row[dim] = single[dim] - plan->centre32[dim];
        } else {
            const double *wide = (const double *)frames->values + at;
            for (int dim = 0; dim < n_dims; dim++) row[dim] = (float)(wide[dim] - plan->centre[dim]);
        }
    }
}

/* Scoring touches no new memory, so the processor would not see the next tile coming. */
static void prefetch_tile(const fs_gaussian_plan *plan, const fs_frames *frames, ptrdiff_t start) {
    ptrdiff_t frame_bytes = plan->n_dims * (frames->is_double ? 8 : 4);
    ptrdiff_t stop = start + TILE_FRAMES < frames->count ? start + TILE_FRAMES : frames->count;
    for (ptrdiff_t at = start * frame_bytes; at < stop * frame_bytes; at += 64)
        __builtin_prefetch((const char *)frames->values + at, 0, 2);
}

bool load_tile(const fs_gaussian_plan *plan, const fs_frames *frames, ptrdiff_t start, tile *t) {
    const size_t width = (size_t)plan->width;
    t->n_frames = frames->count - start < TILE_FRAMES ? (int)(frames->count - start) : TILE_FRAMES;
    t->n_vectors = (t->n_frames + FS_LANES - 1) / FS_LANES;
    centre_rows(plan, frames, start, t);
    prefetch_tile(plan, frames, start + TILE_FRAMES);
    memset(t->rows + t->n_frames * width, 0, sizeof(float) * width * (size_t)(t->n_vectors * FS_LANES - t->n_frames));
    vi finite = vi_splat(-1);
    for (int v = 0; v < t->n_vectors; v++) {
        for (int dim = 0; dim < plan->n_dims; dim += 4) {
            vf columns[4];
            vf_load_columns4(t->rows + v * FS_LANES * width + dim, (ptrdiff_t)width, columns);
            FS_UNROLL for (int c = 0; c < 4; c++) t->columns[dim + c].vectors[v] = columns[c];
            finite &= (columns[0] + columns[1] + (columns[2] + columns[3])) * 0.0f == 0.0f;
        }
    }
    return vi_bits(~finite) == 0;
}

FS_INLINE void score_diagonal_vectors(const fs_gaussian_plan *plan, const tile *t, int component, int size, int first,
                                      const int count) {
    const int n_dims = plan->n_dims;
    const float *packed = plan->packed + component * plan->packed_size;
    for (int k = 0; k < size; k++, packed += 2 * n_dims) {
        vf score[DIAGONAL_VECTORS];
        FS_UNROLL for (int v = 0; v < count; v++) score[v] = vf_splat(plan->constants[component + k]);
        for (int dim = 0; dim < n_dims; dim++) {
            vf scale = vf_splat(packed[2 * dim]), bias = vf_splat(packed[2 * dim + 1]);
            FS_UNROLL for (int v = 0; v < count; v++) {
                vf whitened = t->columns[dim].vectors[first + v] * scale + bias;
                score[v] -= whitened * whitened;
            }
        }
        FS_UNROLL for (int v = 0; v < count; v++)
            t->components[k].vectors[first + v] = vf_max(score[v], vf_splat(LOWEST_SCORE));
    }
}

static void score_diagonal(const fs_gaussian_plan *plan, const tile *t, int component, int size, int first, int last) {
    for (; last - first >= DIAGONAL_VECTORS; first += DIAGONAL_VECTORS)
        score_diagonal_vectors(plan, t, component, size, first, DIAGONAL_VECTORS);
    FS_UNROLL for (int count = 1; count < DIAGONAL_VECTORS; count++)
        if (last - first == count) score_diagonal_vectors(plan, t, component, size, first, count);
}

FS_INLINE void score_full_vectors(const fs_gaussian_plan *plan, const tile *t, int component, int first, vf *scores,
                                  const int count) {
    const float *packed = plan->packed + component * plan->packed_size;
    FS_UNROLL for (int v = 0; v < count; v++) scores[v] = vf_splat(plan->constants[component]);
    for (int column = 0; column < plan->n_dims; column += FULL_OUTPUTS) {
        vf whitened[FULL_OUTPUTS][FULL_VECTORS];
        FS_UNROLL for (int o = 0; o < FULL_OUTPUTS; o++)
            FS_UNROLL for (int v = 0; v < count; v++) whitened[o][v] = vf_splat(packed[o]);
        packed += FULL_OUTPUTS;
        int n_rows = column + FULL_OUTPUTS < plan->n_dims ? column + FULL_OUTPUTS : plan->n_dims;
        for (int row = 0; row < n_rows; row++, packed += FULL_OUTPUTS) {
            FS_UNROLL for (int v = 0; v < count; v++) {
                vf x = vf_in_register(t->columns[row].vectors[first + v]);
                FS_UNROLL for (int o = 0; o < FULL_OUTPUTS; o++) whitened[o][v] += x * packed[o];
            }
        }
        FS_UNROLL for (int v = 0; v < count; v++) {
            vf score = scores[v];
            FS_UNROLL for (int o = 0; o < FULL_OUTPUTS; o++) score -= whitened[o][v] * whitened[o][v];
            scores[v] = vf_max(score, vf_splat(LOWEST_SCORE));
        }
    }
}

static void score_full(const fs_gaussian_plan *plan, const tile *t, int component, int size, int first, int last) {
    for (int k = 0; k < size; k++) {
        vf *scores = t->components[k].vectors;
        int v = first;
        for (; last - v >= FULL_VECTORS; v += FULL_VECTORS)
            score_full_vectors(plan, t, component + k, v, scores + v, FULL_VECTORS);
        FS_UNROLL for (int count = 1; count < FULL_VECTORS; count++)
            if (last - v == count) score_full_vectors(plan, t, component + k, v, scores + v, count);
    }
}

void score_pdf(const fs_gaussian_plan *plan, tile *t, int pdf, int first, int last, tile_line *scores,
               tile_line *totals) {
    const int size = plan->offsets[pdf + 1] - plan->offsets[pdf];
    tile_line *components = t->components;
    (plan->full ? score_full : score_diagonal)(plan, t, plan->offsets[pdf], size, first, last);
    if (size == 1) {
        for (int v = first; v < last; v++) {
            scores->vectors[v] = components->vectors[v] * (float)FS_LN2;
            totals->vectors[v] = components->vectors[v] = vf_splat(1);
        }
        return;
    }
    for (int v = first; v < last; v++) {
        vf top = components[0].vectors[v], total = vf_splat(0);
        for (int k = 1; k < size; k++) top = vf_max(top, components[k].vectors[v]);
        for (int k = 0; k < size; k++) total += components[k].vectors[v] = vf_exp2(components[k].vectors[v] - top);
        totals->vectors[v] = total;
        scores->vectors[v] = top;
    }
    for (int v = first; v < last; v++)
        scores->vectors[v] = scores->vectors[v] * (float)FS_LN2 + vf_log(totals->vectors[v]);
}

/* Writes up to four lines as neighbouring columns of a matrix with a frame in each row. */
static void store_lines(const tile_line *lines, int n_lines, int n_frames, float *rows, ptrdiff_t stride) {
    int frame = 0;
    for (; n_lines == 4 && frame + FS_LANES <= n_frames; frame += FS_LANES) {
        int v = frame / FS_LANES;
        vf columns[4] = {lines[0].vectors[v], lines[1].vectors[v], lines[2].vectors[v], lines[3].vectors[v]};
        vf_store_columns4(rows + frame * stride, stride, columns);
    }
    for (int line = 0; line < n_lines; line++)
        for (int rest = frame; rest < n_frames; rest++) rows[rest * stride + line] = lines[line].frames[rest];
}

bool score_frames(const fs_gaussian_plan *plan, const fs_frames *frames, float *scores, void *workspace) {
    fs_arena arena = fs_arena_on(workspace);
    tile t = lay_out_tile(plan, &arena);
    fs_float_mode mode = fs_flush_subnormals();
    bool finite = true;
    for (ptrdiff_t start = 0; start < frames->count && (finite = load_tile(plan, frames, start, &t));
         start += TILE_FRAMES) {
        for (int pdf = 0; pdf < plan->n_pdfs; pdf += 4) {
            tile_line lines[4], totals;
            int n_lines = plan->n_pdfs - pdf < 4 ? plan->n_pdfs - pdf : 4;
            for (int i = 0; i < n_lines; i++) score_pdf(plan, &t, pdf + i, 0, t.n_vectors, &lines[i], &totals);
            store_lines(lines, n_lines, t.n_frames, scores + start * plan->n_pdfs + pdf, plan->n_pdfs);
        }
    }
    fs_restore_float_mode(mode);
    return finite;
}

static void find_best(const tile *t, int size, int32_t *best) {
    vi chosen[TILE_VECTORS];
    for (int v = 0; v < t->n_vectors; v++) {
        vf top = t->components[0].vectors[v];
        chosen[v] = vi_splat(0);
        for (int k = 1; k < size; k++) {
            chosen[v] = vi_select(t->components[k].vectors[v] > top, vi_splat(k), chosen[v]);
            top = vf_max(top, t->components[k].vectors[v]);
        }
    }
    memcpy(best, chosen, sizeof(int32_t) * (size_t)t->n_frames);
}

bool classify_frames(const fs_gaussian_plan *plan, const fs_frames *frames, float *posteriors, int32_t *best,
                     void *workspace) {
    fs_arena arena = fs_arena_on(workspace);
    tile t = lay_out_tile(plan, &arena);
    const int size = plan->offsets[1];
    fs_float_mode mode = fs_flush_subnormals();
    bool finite = true;
    for (ptrdiff_t start = 0; start < frames->count && (finite = load_tile(plan, frames, start, &t));
         start += TILE_FRAMES) {
        tile_line scores, totals;
        score_pdf(plan, &t, 0, 0, t.n_vectors, &scores, &totals);
        if (best) find_best(&t, size, best + start);
        if (!posteriors) continue;
        for (int v = 0; v < t.n_vectors; v++) {
            vf share = 1.0f / totals.vectors[v];
            for (int k = 0; k < size; k++) t.components[k].vectors[v] *= share;
        }
        for (int k = 0; k < size; k += 4)
            store_lines(t.components + k, size - k < 4 ? size - k : 4, t.n_frames, posteriors + start * size + k, size);
    }
    fs_restore_float_mode(mode);
    return finite;
}
