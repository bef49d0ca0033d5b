/* Path sums and occupancies.
 *
 * The backward pass hands each state's occupancy to its predecessors in proportion to what they sent forward. Those
 * are plain probabilities, so blocks that hold next to none are skipped. */
#include <math.h>

#include "hmm/trellis.h"

#define NEGLIGIBLE 1e-10f

enum { FRAMES_BETWEEN_NORMALISING = 64 };

/* The occupancies of one frame. All are zero outside the blocks from `low` up to `high`. */
typedef struct {
    float *states;
    int32_t low, high;
} layer;

FS_INLINE wide ending(const fs_graph_plan *plan, const fs_sequence *sequence, const trellis *t, int32_t b) {
    wide weight = wide_from_log(final_weights(plan, sequence, b)), reached = read_block(t, t->last, b);
    return (wide){weight.mantissa * reached.mantissa, weight.exponent + reached.exponent};
}

/* Returns the log-likelihood, and leaves the last frame's occupancies, up to a factor, in `last`. */
FS_INLINE double finish(const fs_graph_plan *plan, const fs_sequence *sequence, const trellis *t, layer *last) {
    vf tops = vf_splat(DEAD), sum = vf_splat(0);
    for (int32_t b = last->low; b < last->high; b++) tops = vf_max(tops, ending(plan, sequence, t, b).exponent);
    float top = vf_largest(tops);
    if (!(top > BARELY_ALIVE)) return -INFINITY;
    for (int32_t b = last->low; b < last->high; b++) {
        vf part = wide_to_float(ending(plan, sequence, t, b), top);
        vf_store(last->states + b * FS_LANES, part);
        sum += part;
    }
    return (t->offset + top) * FS_LN2 + log(vf_sum(sum));
}

FS_INLINE void normalise(layer now) {
    vf sum = vf_splat(0);
    for (int32_t b = now.low; b < now.high; b++) sum += vf_load(now.states + b * FS_LANES);
    float scale = 1 / vf_sum(sum);
    for (int32_t b = now.low; b < now.high; b++)
        vf_store(now.states + b * FS_LANES, vf_load(now.states + b * FS_LANES) * scale);
}

FS_INLINE void hand_back(const fs_graph_plan *plan, const trellis *t, int32_t b, row from, vf occupancy, float *earlier,
                         double *slot_counts) {
    const int32_t first_term = plan->blocks[b].first_term;
    vf share = occupancy / vf_max(summed_arrival(plan, t, b, from, t->parts).mantissa, vf_splat(LEAST_MANTISSA));
    FOR_LIVE_TERMS(plan, &plan->blocks[b], from, {
        vf used = t->parts[term - first_term] * share;
        if (spread && !plan->one_block && !vi_bits(used > NEGLIGIBLE)) continue;
        vf_add_to_doubles(slot_counts + (size_t)term * FS_LANES, used);
        if (spread) earlier[source] += vf_sum(used);
        else vf_store(earlier + source, vf_load(earlier + source) + used);
    })
}

FS_INLINE fs_hmm_status go_back(const fs_graph_plan *plan, const fs_sequence *sequence, const trellis *t, layer now,
                                float *earlier, const fs_occupancy *out) {
    int64_t work = 0;
    memset(out->posteriors, 0, sizeof(float) * (size_t)(sequence->n_frames * sequence->n_columns));
    for (ptrdiff_t frame = sequence->n_frames - 1; frame >= 0; frame--) {
        if ((sequence->n_frames - 1 - frame) % FRAMES_BETWEEN_NORMALISING == 0) normalise(now);
        float *posteriors = out->posteriors + frame * sequence->n_columns;
        row from = known(plan, frame ? t->rows[frame - 1] : t->before);
        const bool has_arcs = frame || sequence->previous >= 0;
        if (has_arcs) leave_row(plan, t, from, true);
        for (int32_t b = now.low; b < now.high; b++) {
            float *states = now.states + b * FS_LANES;
            vf occupancy = vf_load(states);
            unsigned lanes = vi_bits(occupancy > NEGLIGIBLE);
            if (lanes) {
                int n_real = plan->n_states - b * FS_LANES < FS_LANES ? plan->n_states - b * FS_LANES : FS_LANES;
                for (int lane = 0; lane < n_real; lane++) posteriors[plan->emits[b * FS_LANES + lane]] += states[lane];
                for (int lane = 0; !frame && lane < n_real; lane++)
                    out->start_counts[b * FS_LANES + lane] += states[lane];
                if (has_arcs) hand_back(plan, t, b, from, occupancy, earlier, out->slot_counts);
            }
            vf_store(states, vf_splat(0));
        }
        float *emptied = now.states;
        now = (layer){earlier, from.low, from.high};
        earlier = emptied;
        if (should_stop(plan, sequence, &work, now.high - now.low)) return FS_HMM_INTERRUPTED;
    }
    return FS_HMM_DONE;
}

FS_INLINE fs_hmm_status search(const fs_graph_plan *plan, const fs_sequence *sequence, double *score,
                               const fs_occupancy *occupancy, void *workspace, size_t bytes) {
    trellis t = open_trellis(plan, occupancy ? sequence->n_frames : 0, true, workspace, bytes);
    for (int i = 0; i < 2; i++) memset(t.occupancies[i], 0, sizeof(vf) * (size_t)(plan->n_blocks + 2));
    fs_hmm_status status = sweep(plan, sequence, &t, true);
    if (status == FS_HMM_DONE) {
        layer last = {t.occupancies[0] + FS_LANES, t.last.low, t.last.high};
        *score = finish(plan, sequence, &t, &last);
        if (*score == -INFINITY) status = FS_HMM_NO_PATH;
        else if (occupancy) status = go_back(plan, sequence, &t, last, t.occupancies[1] + FS_LANES, occupancy);
    }
    return status;
}

fs_hmm_status sum_paths(const fs_graph_plan *plan, const fs_sequence *sequence, double *score,
                        const fs_occupancy *occupancy, void *workspace, size_t bytes) {
    const fs_sequence frames = *sequence;
    fs_float_mode mode = fs_flush_subnormals();
    fs_hmm_status status;
    if (plan->one_block) {
        block only;
        const fs_graph_plan small = as_one_block(plan, &only);
        status = search(&small, &frames, score, occupancy, workspace, bytes);
    } else {
        const fs_graph_plan large = as_many_blocks(plan);
        status = search(&large, &frames, score, occupancy, workspace, bytes);
    }
    fs_restore_float_mode(mode);
    return status;
}
