/* The forward sweep that Viterbi and forward-backward share. `sums` picks path sums over best paths.
 *
 * Each frame keeps only its run of live blocks, between two dead guard blocks, so a beam bounds time and memory.
 * Viterbi keeps natural logarithms in `levels`; path sums keep exponents there and their mantissas beside them. */
#ifndef FS_HMM_TRELLIS_H
#define FS_HMM_TRELLIS_H

#include "hmm/plan.h"

#define LEAST_MANTISSA 0x1p-92f

enum {
    SPARE_ROWS = 4,               /* of full width: enough for a sweep that remembers nothing to go round in */
    WORK_BETWEEN_POLLS = 1 << 20, /* some tens of milliseconds */
};

typedef struct {
    ptrdiff_t origin;  /* state s is at origin + s */
    int32_t low, high; /* live blocks */
    float lead;        /* the highest level */
} row;

typedef struct {
    row *rows;                 /* frames, or NULL to remember nothing */
    float *levels, *mantissas; /* `capacity` floats each */
    ptrdiff_t capacity;
    float *occupancies[2]; /* for the backward pass: every state, with a block of margin on both sides */
    float *whole_row;      /* for a dense graph: every state of the row that arcs leave, as plain floats */
    vf *parts;             /* most_terms */
    row before, last;      /* the rows of the `previous` state and of the last frame */
    double offset;         /* what was taken from the levels to keep them near zero */
} trellis;

/* Everything but the levels and mantissas, which take the rest of the workspace. */
FS_INLINE trellis lay_out_trellis(const fs_graph_plan *plan, ptrdiff_t n_rows, bool sums, fs_arena *arena) {
    trellis t = {0};
    t.rows = n_rows ? FS_TAKE(arena, row, n_rows) : NULL;
    for (int i = 0; sums && i < 2; i++) t.occupancies[i] = FS_TAKE(arena, float, (plan->n_blocks + 2) * FS_LANES);
    t.whole_row = FS_TAKE(arena, float, plan->dense ? plan->n_blocks * FS_LANES : 0);
    t.parts = FS_TAKE(arena, vf, plan->most_terms);
    return t;
}

FS_INLINE trellis open_trellis(const fs_graph_plan *plan, ptrdiff_t n_rows, bool sums, void *workspace, size_t bytes) {
    fs_arena arena = fs_arena_on(workspace);
    trellis t = lay_out_trellis(plan, n_rows, sums, &arena);
    size_t plane_bytes = (bytes - fs_arena_bytes(&arena)) / (sums ? 2 : 1) / FS_ALIGNMENT * FS_ALIGNMENT;
    t.capacity = (ptrdiff_t)(plane_bytes / sizeof(float));
    t.levels = FS_TAKE(&arena, float, t.capacity);
    t.mantissas = sums ? FS_TAKE(&arena, float, t.capacity) : NULL;
    return t;
}

FS_INLINE bool should_stop(const fs_graph_plan *plan, const fs_sequence *sequence, int64_t *work, int32_t n_blocks) {
    *work += (int64_t)n_blocks * plan->work_per_block;
    if (*work < WORK_BETWEEN_POLLS) return false;
    *work = 0;
    return sequence->interrupted && sequence->interrupted(sequence->context);
}

/* Most HMMs fit in one block, where bookkeeping would outweigh arithmetic. The searches are compiled a second time on
 * a copy of the plan that the compiler can see through, and all that concerns runs of blocks folds away. */
FS_INLINE fs_graph_plan as_one_block(const fs_graph_plan *plan, block *only) {
    *only = (block){0, plan->blocks->first_spread, plan->blocks->last_term, plan->blocks->column, 0, 1};
    fs_graph_plan copy = *plan;
    copy.blocks = only;
    copy.n_blocks = copy.start_high = copy.work_per_block = 1;
    copy.start_low = copy.dense = 0;
    copy.one_block = true;
    return copy;
}

FS_INLINE fs_graph_plan as_many_blocks(const fs_graph_plan *plan) {
    fs_graph_plan copy = *plan;
    copy.one_block = false;
    return copy;
}

FS_INLINE row known(const fs_graph_plan *plan, row r) { return plan->one_block ? (row){r.origin, 0, 1, r.lead} : r; }

/* Whether a term has a live source in the row. A shifted one may overlap a guard. */
FS_INLINE bool touches(row from, int32_t source, const bool spread) {
    int32_t margin = spread ? 0 : FS_LANES - 1;
    return (uint32_t)(source - from.low * FS_LANES + margin) < (uint32_t)((from.high - from.low) * FS_LANES + margin);
}

FS_INLINE vf read_sources(const float *plane, row from, int32_t source, const bool spread) {
    return spread ? vf_splat(plane[from.origin + source]) : vf_load(plane + (from.origin + source));
}

/* Runs `body` for each term of the block that has a live source, with `term`, `source` and `spread` set. */
#define FOR_LIVE_TERMS(plan, into, from, body)                                                         \
    FS_UNROLL for (int spread = 0; spread < 2; spread++) {                                             \
        const int32_t end_ = spread ? (into)->last_term : (into)->first_spread;                        \
        for (int32_t term = spread ? (into)->first_spread : (into)->first_term; term < end_; term++) { \
            const int32_t source = (plan)->sources[term];                                              \
            if ((plan)->one_block || touches(from, source, spread)) {                                  \
                body;                                                                                  \
            }                                                                                          \
        }                                                                                              \
    }

FS_INLINE wide read_block(const trellis *t, row r, int32_t b) {
    return (wide){vf_load(t->mantissas + (r.origin + b * FS_LANES)), vf_load(t->levels + (r.origin + b * FS_LANES))};
}

/* Must precede the arrivals from a row. */
FS_INLINE void leave_row(const fs_graph_plan *plan, const trellis *t, row from, const bool sums) {
    for (int32_t b = 0; plan->dense && b < plan->n_blocks; b++) {
        vf values = vf_splat(sums ? 0 : DEAD);
        if (b >= from.low && b < from.high)
            values = sums ? wide_to_float(read_block(t, from, b), from.lead)
                          : vf_load(t->levels + (from.origin + b * FS_LANES));
        vf_store(t->whole_row + b * FS_LANES, values);
    }
}

/* A block of a matrix-vector product, in (+, x) or in (max, +). */
FS_INLINE vf dense_arrival(const fs_graph_plan *plan, const trellis *t, const block *into, vf *parts, const bool sums) {
    enum { CHAINS = 4 };
    const vf *weights = sums ? plan->plain_weights : plan->log_weights;
    vf chains[CHAINS];
    FS_UNROLL for (int c = 0; c < CHAINS; c++) chains[c] = vf_splat(sums ? 0 : DEAD);
    for (int32_t first = into->first_term; first < into->last_term; first += CHAINS) {
        FS_UNROLL for (int c = 0; c < CHAINS; c++) {
            if (first + c >= into->last_term) break;
            float source = t->whole_row[plan->sources[first + c]];
            vf part = sums ? source * weights[first + c] : source + weights[first + c];
            chains[c] = sums ? vf_add(chains[c], part) : vf_max(chains[c], part);
            if (parts) parts[first + c - into->first_term] = part;
        }
    }
    if (sums) return (chains[0] + chains[1]) + (chains[2] + chains[3]);
    return vf_max(vf_max(chains[0], chains[1]), vf_max(chains[2], chains[3]));
}

FS_INLINE vf best_arrival(const fs_graph_plan *plan, const trellis *t, int32_t b, row from, const bool sums) {
    if (!sums && plan->dense) return dense_arrival(plan, t, &plan->blocks[b], NULL, false);
    vf best = vf_splat(DEAD);
    FOR_LIVE_TERMS(plan, &plan->blocks[b], from, {
        vf weight = sums ? plan->weights[term].exponent : plan->log_weights[term];
        best = vf_max(best, read_sources(t->levels, from, source, spread) + weight);
    })
    return best;
}

/* The sum over arcs into a block, not normalised. With `parts`, each live term's part of the mantissa is left there. */
FS_INLINE wide summed_arrival(const fs_graph_plan *plan, const trellis *t, int32_t b, row from, vf *parts) {
    const block *into = &plan->blocks[b];
    if (plan->dense) {
        /* Plain floats drop what is below 2^-127 of the lead, which matters only if a sum is nearly that small. */
        vf plain = dense_arrival(plan, t, into, parts, true);
        if (!vi_bits((plain < LEAST_MANTISSA) & (plan->frames_to_end[b] != INT32_MAX)))
            return (wide){plain, vf_splat(from.lead)};
    }
    wide sum = {vf_splat(0), best_arrival(plan, t, b, from, true)};
    FOR_LIVE_TERMS(plan, into, from, {
        vf below = read_sources(t->levels, from, source, spread) + plan->weights[term].exponent - sum.exponent;
        vf part = read_sources(t->mantissas, from, source, spread) * plan->weights[term].mantissa *
                  vf_pow2(vf_max(below, vf_splat(-127)));
        sum.mantissa += part;
        if (parts) parts[term - into->first_term] = part;
    })
    return sum;
}

FS_INLINE vf read_scores(const fs_graph_plan *plan, int32_t b, const float *scores, ptrdiff_t floats_left) {
    int32_t column = plan->blocks[b].column;
    if (column >= 0 && column + FS_LANES <= floats_left) return vf_load(scores + column);
    vf gathered = {0};
    FS_UNROLL for (int lane = 0; lane < FS_LANES; lane++) gathered[lane] = scores[plan->emits[b * FS_LANES + lane]];
    return gathered;
}

FS_INLINE void write_block(const trellis *t, ptrdiff_t at, vf levels, vf mantissas, const bool sums) {
    vf_store(t->levels + at, levels);
    if (sums) vf_store(t->mantissas + at, mantissas);
}

FS_INLINE void write_guards(const trellis *t, row r, const bool sums) {
    write_block(t, r.origin + (r.low - 1) * FS_LANES, vf_splat(DEAD), vf_splat(1), sums);
    write_block(t, r.origin + r.high * FS_LANES, vf_splat(DEAD), vf_splat(1), sums);
}

FS_INLINE bool any_above(const trellis *t, row r, int32_t b, float threshold) {
    return vi_bits(vf_load(t->levels + (r.origin + b * FS_LANES)) > threshold);
}

FS_INLINE fs_hmm_status sweep(const fs_graph_plan *plan, const fs_sequence *sequence, trellis *t, const bool sums) {
    const ptrdiff_t n_frames = sequence->n_frames, n_columns = sequence->n_columns;
    const float beam = sequence->beam * (sums ? (float)FS_LOG2E : 1);
    bool starting = sequence->previous < 0;
    row from = {-FS_LANES, 0, 1, 0}; /* so that the first row follows one guard */
    if (!starting) {
        int32_t b = sequence->previous / FS_LANES;
        from = (row){(1 - (ptrdiff_t)b) * FS_LANES, b, b + 1, 0};
        vi is_previous = vi_lanes() == sequence->previous % FS_LANES;
        write_block(t, FS_LANES, vf_select(is_previous, vf_splat(0), vf_splat(DEAD)), vf_splat(1), sums);
        write_guards(t, from, sums);
    }
    t->before = from;
    double offset = 0;
    int64_t work = 0;
    for (ptrdiff_t frame = 0; frame < n_frames; frame++, starting = false) {
        row to = {0, plan->start_low, plan->start_high, 0};
        if (!starting && !plan->one_block)
            to = (row){0, plan->blocks[from.low].reach_low, plan->blocks[from.high - 1].reach_high, 0};
        if (to.low >= to.high) return FS_HMM_NO_PATH;
        ptrdiff_t at = from.origin + (known(plan, from).high + 1) * FS_LANES;
        if (at + (to.high - to.low + 1) * FS_LANES > t->capacity) {
            if (t->rows) return FS_HMM_NO_ROOM;
            at = FS_LANES;
        }
        to.origin = at - to.low * FS_LANES;

        /* A state that can no longer reach the end must not push the others out of the beam. */
        int64_t frames_left = n_frames - 1 - frame + sequence->frames_after;
        vi too_far = vi_splat(frames_left < INT32_MAX ? (int32_t)frames_left + 1 : INT32_MAX);
        const float *scores = sequence->scores + frame * n_columns;
        if (!starting) leave_row(plan, t, from, sums);
        vf top = vf_splat(DEAD);
        for (int32_t b = to.low; b < to.high; b++) {
            vf score = read_scores(plan, b, scores, (n_frames - frame) * n_columns);
            score = vf_select(plan->frames_to_end[b] < too_far, vf_min(vf_max(score, vf_splat(DEAD)), vf_splat(1e20f)),
                              vf_splat(DEAD));
            wide next = {0};
            if (sums) {
                wide emitted = wide_from_log(score);
                next = starting ? wide_from_log(plan->start[b]) : summed_arrival(plan, t, b, from, NULL);
                next = wide_normalised(next.mantissa * emitted.mantissa, next.exponent - from.lead + emitted.exponent);
            } else {
                next.exponent = (starting ? plan->start[b] : best_arrival(plan, t, b, from, false)) - from.lead + score;
            }
            write_block(t, to.origin + b * FS_LANES, next.exponent, next.mantissa, sums);
            top = vf_max(top, next.exponent);
        }
        offset += from.lead;
        const float lead = to.lead = vf_largest(top);
        if (!(lead > BARELY_ALIVE)) return FS_HMM_NO_PATH;

        float threshold = lead - beam > BARELY_ALIVE ? lead - beam - 1e-6f * __builtin_fabsf(lead) : BARELY_ALIVE;
        while (to.low + 1 < to.high && !any_above(t, to, to.low, threshold)) to.low++;
        while (to.low + 1 < to.high && !any_above(t, to, to.high - 1, threshold)) to.high--;
        write_guards(t, to, sums);
        if (t->rows) t->rows[frame] = to;
        from = to;
        if (should_stop(plan, sequence, &work, to.high - to.low)) return FS_HMM_INTERRUPTED;
    }
    t->last = known(plan, from);
    t->offset = offset;
    return FS_HMM_DONE;
}

FS_INLINE vf final_weights(const fs_graph_plan *plan, const fs_sequence *sequence, int32_t b) {
    return sequence->frames_after ? vf_splat(0) : plan->final[b];
}

#define best_path FS_TARGETED(fs_hmm_best_path)
#define sum_paths FS_TARGETED(fs_hmm_sum_paths)

fs_hmm_status best_path(const fs_graph_plan *plan, const fs_sequence *sequence, double *score, int32_t *path,
                        double *endings, void *workspace, size_t bytes);
fs_hmm_status sum_paths(const fs_graph_plan *plan, const fs_sequence *sequence, double *score,
                        const fs_occupancy *occupancy, void *workspace, size_t bytes);

#endif
