/* Prediction. Each kernel value is computed once and serves every machine that has the support vector. */
#include <math.h>

#include "svm/kernel.h"

/* A machine's nonzero coefficients within one block of support vectors, all from one row of `coefficients`. */
typedef struct {
    int32_t machine, row, count;
} run;

typedef struct {
    int32_t vector; /* within the block */
    float coefficient;
} term;

struct fs_svm_plan {
    fs_svm_model model;
    float *tiles;
    int32_t *runs_in_block;
    run *runs;
    term *terms;
};

typedef struct {
    float *tile, *values;
    vf *decisions; /* (machines, TILE) */
    vf *votes, *scores, *sums; /* (classes) */
    double *precise_tile, *precise_values, *precise_decisions;
} workspace;

static int pair_number(int classes, int first, int second) {
    return first * (2 * classes - first - 3) / 2 + second - 1;
}

/* Lists the runs and terms, or only counts them if the plan has no room for them yet. */
static void list_terms(fs_svm_plan *plan, size_t *runs, size_t *terms) {
    const fs_svm_model *model = &plan->model;
    int count = model->vectors.count, rows = model->pairwise ? model->classes - 1 : model->machines;
    for (int block = 0, owner = 0; block < count; block += BLOCK) {
        size_t first_run = *runs;
        for (int start = block, stop; start < smaller(block + BLOCK, count); start = stop) {
            while (model->class_starts[owner + 1] <= start) owner++;
            stop = smaller(block + BLOCK, model->pairwise ? model->class_starts[owner + 1] : count);
            for (int row = 0; row < rows; row++) {
                const double *coefficients = model->coefficients + (size_t)row * count;
                size_t first_term = *terms;
                for (int vector = start; vector < stop; vector++) {
                    if (plan->terms) plan->terms[*terms] = (term){vector - block, (float)coefficients[vector]};
                    *terms += coefficients[vector] != 0;
                }
                int machine = !model->pairwise ? row
                              : row < owner    ? pair_number(model->classes, row, owner)
                                               : pair_number(model->classes, owner, row + 1);
                if (plan->runs) plan->runs[*runs] = (run){machine, row, (int32_t)(*terms - first_term)};
                *runs += *terms > first_term;
            }
        }
        if (plan->runs) plan->runs_in_block[block / BLOCK] = (int32_t)(*runs - first_run);
    }
}

static fs_svm_plan *lay_out_plan(const fs_svm_model *model, fs_arena *arena) {
    fs_svm_plan plan = {.model = *model}, *placed = FS_TAKE(arena, fs_svm_plan, 1);
    size_t runs = 0, terms = 0;
    if (!model->kernel.linear) list_terms(&plan, &runs, &terms);
    plan.tiles = FS_TAKE(arena, float, packed_floats(model->vectors.count, model->kernel.dimensions));
    plan.runs_in_block = FS_TAKE(arena, int32_t, model->vectors.count / BLOCK + 1);
    plan.runs = FS_TAKE(arena, run, runs + 1);
    plan.terms = FS_TAKE(arena, term, terms + 1);
    if (placed) *placed = plan;
    return placed;
}

size_t FS_TARGETED(fs_svm_plan_bytes)(const fs_svm_model *model) {
    fs_arena arena = fs_arena_on(NULL);
    lay_out_plan(model, &arena);
    return fs_arena_bytes(&arena);
}

const fs_svm_plan *FS_TARGETED(fs_svm_build_plan)(const fs_svm_model *model, void *memory) {
    fs_arena arena = fs_arena_on(memory);
    fs_svm_plan *plan = lay_out_plan(model, &arena);
    fs_svm_kernel kernel = model->kernel;
    size_t runs = 0, terms = 0;
    if (kernel.linear) kernel.centre = NULL; /* weights are directions, not points */
    else list_terms(plan, &runs, &terms);
    for (int start = 0; start < model->vectors.count; start += TILE) {
        int32_t chosen[TILE];
        for (int lane = 0; lane < TILE; lane++) chosen[lane] = start + lane;
        pack_tile(&kernel, model->vectors, chosen, smaller(TILE, model->vectors.count - start),
                  plan->tiles + packed_at(start, kernel.dimensions));
    }
    return plan;
}

static size_t lay_out_workspace(const fs_svm_model *model, workspace *w, void *memory) {
    fs_arena arena = fs_arena_on(memory);
    w->tile = FS_TAKE(&arena, float, packed_floats(1, model->kernel.dimensions));
    w->values = FS_TAKE(&arena, float, BLOCK * TILE);
    w->decisions = FS_TAKE(&arena, vf, (size_t)(model->machines + GROUP) * TILE_VECTORS);
    w->votes = FS_TAKE(&arena, vf, model->classes);
    w->scores = FS_TAKE(&arena, vf, model->classes);
    w->sums = FS_TAKE(&arena, vf, model->classes);
    size_t lanes = model->precise ? TILE : 0;
    w->precise_tile = FS_TAKE(&arena, double, lanes * model->kernel.dimensions);
    w->precise_values = FS_TAKE(&arena, double, lanes * BLOCK);
    w->precise_decisions = FS_TAKE(&arena, double, lanes * model->machines);
    return fs_arena_bytes(&arena);
}

size_t FS_TARGETED(fs_svm_predict_bytes)(const fs_svm_plan *plan) {
    workspace w;
    return lay_out_workspace(&plan->model, &w, NULL);
}

/* Adds the runs of one block. `values` has `width` vectors for each support vector, or one float if `width` is 0. */
FS_INLINE const term *add_runs(const run *runs, int count, const term *terms, const float *values, int width, vf *out) {
    for (const run *r = runs; r < runs + count; terms += r++->count) {
        /* Odd and even terms are summed apart, to hide the additions' latency. */
        vf sums[2][TILE_VECTORS] = {0};
        for (int n = 0; n < r->count; n += 2) {
            FS_UNROLL for (int way = 0; way < 2; way++) {
                if (n + way == r->count) break;
                term t = terms[n + way];
                /* A vector product, so that it is fused and rounded as in a full tile. */
                if (!width) sums[way][0] += t.coefficient * vf_in_register(vf_splat(values[t.vector]));
                FS_UNROLL for (int v = 0; v < width; v++)
                    sums[way][v] += t.coefficient * ((const vf *)values)[t.vector * width + v];
            }
        }
        EACH_VECTOR(v) if (v < width || !v) out[r->machine * TILE_VECTORS + v] += sums[0][v] + sums[1][v];
    }
    return terms;
}

/* Sums the RBF machines for the tile; if `alone`, for its first point only, with the support vectors in the lanes. */
static void sum_machines(const fs_svm_plan *plan, workspace *w, int alone) {
    const fs_svm_model *model = &plan->model;
    const run *runs = plan->runs;
    const term *terms = plan->terms;
    memset(w->decisions, 0, sizeof(float) * TILE * model->machines);
    for (int start = 0; start < model->vectors.count; start += BLOCK) {
        const float *tiles = plan->tiles + packed_at(start, model->kernel.dimensions);
        int size = smaller(BLOCK, model->vectors.count - start), count = plan->runs_in_block[start / BLOCK];
        if (alone) {
            kernel_rows(&model->kernel, w->tile, 1, tiles, 0, size, &w->values);
            terms = add_runs(runs, count, terms, w->values, 0, w->decisions);
        } else {
            kernel_block(&model->kernel, tiles, size, w->tile, w->values);
            terms = add_runs(runs, count, terms, w->values, TILE_VECTORS, w->decisions);
        }
        runs += count;
    }
}

static void sum_machines_precisely(const fs_svm_plan *plan, workspace *w) {
    const fs_svm_model *model = &plan->model;
    const run *r = plan->runs;
    const term *t = plan->terms;
    size_t values = (size_t)model->machines * TILE;
    for (size_t at = 0; at < values; at++) w->precise_decisions[at] = model->intercepts[at / TILE];
    for (int start = 0; start < model->vectors.count; start += BLOCK) {
        for (int n = 0; n < smaller(BLOCK, model->vectors.count - start); n++)
            kernel_precisely(&model->kernel, model->vectors, start + n, w->precise_tile, w->precise_values + n * TILE);
        for (const run *last = r + plan->runs_in_block[start / BLOCK]; r < last; r++) {
            double *restrict sums = w->precise_decisions + (size_t)r->machine * TILE;
            for (const term *stop = t + r->count; t < stop; t++) {
                double coefficient = model->coefficients[(size_t)r->row * model->vectors.count + start + t->vector];
                for (int lane = 0; lane < TILE; lane++)
                    sums[lane] += coefficient * w->precise_values[t->vector * TILE + lane];
            }
        }
    }
    for (size_t at = 0; at < values; at++) ((float *)w->decisions)[at] = (float)w->precise_decisions[at];
}

static vi first_largest(const vf *scores, ptrdiff_t stride, int classes) {
    vf best = scores[0];
    vi winners = {0};
    for (int c = 1; c < classes; c++) {
        winners = vi_select(scores[c * stride] > best, vi_splat(c), winners);
        best = vf_max(scores[c * stride], best);
    }
    return winners;
}

/* Fills w->votes and, if `graded`, w->scores: scikit-learn's votes plus a squashed sum of decisions. */
static void count_votes(int classes, const vf *decisions, workspace *w, int graded) {
    for (int c = 0; c < classes; c++) w->votes[c] = w->sums[c] = (vf){0};
    for (int a = 0; a < classes; a++) {
        vf votes = w->votes[a], sum = w->sums[a];
        for (int b = a + 1; b < classes; b++, decisions += TILE_VECTORS) {
            vf won = (vf)((*decisions > 0) & (vi)vf_splat(1));
            votes += won, w->votes[b] += 1 - won;
            if (graded) sum += *decisions, w->sums[b] -= *decisions;
        }
        w->votes[a] = votes;
        if (graded) w->scores[a] = votes + sum / (3 * (vf_abs(sum) + 1));
    }
}

/* Fills w->scores with log probabilities. Pairs are coupled in closed form (Price, Knerr, Personnaz and Dreyfus,
 * 1994): 1 / p(a) = 1 + the sum over b of the odds of b against a. Two classes are one pair, in the other order. */
static void estimate_probabilities(const fs_svm_model *model, const vf *decisions, float slope, workspace *w) {
    int classes = model->classes;
    if (model->pairwise || classes == 2) {
        float scale = (model->pairwise ? -slope : slope) * (float)FS_LOG2E;
        for (int c = 0; c < classes; c++) w->sums[c] = vf_splat(1);
        for (int a = 0; a < classes; a++) {
            vf sum = w->sums[a];
            for (int b = a + 1; b < classes; b++, decisions += TILE_VECTORS) {
                vf odds = vf_exp2(vf_max(vf_min(scale * *decisions, vf_splat(100)), vf_splat(-100)));
                sum += odds, w->sums[b] += 1 / odds;
            }
            w->scores[a] = -vf_log(sum);
        }
    } else {
        for (int c = 0; c < classes; c++) w->scores[c] = slope * decisions[c * TILE_VECTORS];
    }
    vf best = w->scores[0], total = {0};
    for (int c = 1; c < classes; c++) best = vf_max(best, w->scores[c]);
    for (int c = 0; c < classes; c++) total += vf_exp(w->scores[c] -= best);
    for (int c = 0; c < classes; c++) w->scores[c] -= vf_log(total);
}

/* Where the winner's score is not clearly the best, swaps it with the best and leaves it a little ahead. */
static void put_winners_first(vf *scores, int classes, vi winners, float lead) {
    vf own = {0}, rival = vf_splat(-INFINITY);
    vi rivals = {0};
    for (int c = 0; c < classes; c++) {
        vi ahead = (winners != c) & (scores[c] > rival);
        own = vf_select(winners == c, scores[c], own);
        rival = vf_select(ahead, scores[c], rival), rivals = vi_select(ahead, vi_splat(c), rivals);
    }
    vi behind = own < rival + lead;
    for (int c = 0; vi_bits(behind) && c < classes; c++) {
        scores[c] = vf_select(behind & (rivals == c), vf_min(own, rival), scores[c]);
        scores[c] = vf_select(behind & (winners == c), rival + lead, scores[c]);
    }
}

/* Turns one vector of rows' decisions into the outputs, from row `first` on. */
static void report(const fs_svm_model *model, const vf *decisions, workspace *w, const fs_svm_outputs *out,
                   size_t first, int count) {
    int classes = model->classes;
    vi winners;
    if (model->pairwise) {
        count_votes(classes, decisions, w, out->break_ties || out->votes);
        winners = first_largest(out->break_ties ? w->scores : w->votes, 1, classes);
    } else if (classes == 2) {
        winners = -(*decisions > 0);
    } else {
        winners = first_largest(decisions, TILE_VECTORS, classes);
    }
    if (out->votes) put_winners_first(w->scores, classes, winners, 2e-7f * classes);
    for (int lane = 0; lane < count; lane++) {
        out->winners[first + lane] = winners[lane];
        for (int m = 0; out->decisions && m < model->machines; m++)
            out->decisions[(first + lane) * model->machines + m] = decisions[m * TILE_VECTORS][lane];
        for (int c = 0; out->votes && c < classes; c++) out->votes[(first + lane) * classes + c] = w->scores[c][lane];
    }
    for (int s = 0; out->log_probabilities && s < out->slope_count; s++) {
        estimate_probabilities(model, decisions, (float)out->slopes[s], w);
        put_winners_first(w->scores, classes, winners, 1e-6f);
        for (int lane = 0; lane < count; lane++)
            for (int c = 0; c < classes; c++)
                out->log_probabilities[((first + lane) * out->slope_count + s) * classes + c] = w->scores[c][lane];
    }
}

int FS_TARGETED(fs_svm_predict)(const fs_svm_plan *plan, fs_svm_rows rows, int start, int stop,
                                const fs_svm_outputs *out, void *memory) {
    const fs_svm_model *model = &plan->model;
    workspace w;
    lay_out_workspace(model, &w, memory);
    fs_float_mode mode = fs_flush_subnormals();
    int not_finite = 0;
    for (int count; start < stop; start += count) {
        /* A nearly empty tile costs more than its rows do one by one. The results are the same. */
        int alone = stop - start <= TILE / 6 && !model->precise;
        count = alone ? 1 : smaller(TILE, stop - start);
        int32_t chosen[TILE];
        for (int lane = 0; lane < TILE; lane++) chosen[lane] = start + lane;
        not_finite |= pack_tile(&model->kernel, rows, chosen, count, w.tile);
        if (model->precise) {
            pack_precisely(&model->kernel, rows, chosen, count, w.precise_tile);
            sum_machines_precisely(plan, &w);
        } else {
            if (!model->kernel.linear) sum_machines(plan, &w, alone);
            else kernel_block(&model->kernel, plan->tiles, model->machines, w.tile, (float *)w.decisions);
            for (int m = 0; m < model->machines; m++)
                EACH_VECTOR(v) w.decisions[m * TILE_VECTORS + v] += (float)model->intercepts[m];
        }
        for (int lane = 0; lane < count; lane += FS_LANES)
            report(model, w.decisions + lane / FS_LANES, &w, out, start + lane, smaller(FS_LANES, count - lane));
    }
    fs_restore_float_mode(mode);
    return not_finite;
}
