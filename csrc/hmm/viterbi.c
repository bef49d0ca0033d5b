/* The best path. The sweep keeps no back pointers: the way back finds again the one arc that it needs in each frame. */
#include "hmm/trellis.h"

static int32_t best_source(const fs_graph_plan *plan, const trellis *t, row from, int32_t state) {
    const int lane = (int)((uint32_t)state % FS_LANES);
    float best = BARELY_ALIVE;
    int32_t chosen = from.low * FS_LANES;
    FOR_LIVE_TERMS(plan, &plan->blocks[(uint32_t)state / FS_LANES], from, {
        int32_t candidate = spread ? source : source + lane;
        float level = t->levels[from.origin + candidate] + plan->log_weights[term][lane];
        chosen = level > best ? candidate : chosen;
        best = level > best ? level : best;
    })
    return chosen;
}

fs_hmm_status best_path(const fs_graph_plan *plan, const fs_sequence *sequence, double *score, int32_t *path,
                        double *endings, void *workspace, size_t bytes) {
    trellis t = open_trellis(plan, path ? sequence->n_frames : 0, false, workspace, bytes);
    fs_hmm_status status = sweep(plan, sequence, &t, false);
    if (status != FS_HMM_DONE) return status;

    float best = BARELY_ALIVE;
    int32_t state = -1;
    for (int32_t b = t.last.low; b < t.last.high; b++) {
        vf levels = vf_load(t.levels + (t.last.origin + b * FS_LANES)) + final_weights(plan, sequence, b);
        for (unsigned lanes = endings ? vi_bits(levels > BARELY_ALIVE) : 0; lanes; lanes &= lanes - 1)
            endings[b * FS_LANES + __builtin_ctz(lanes)] = t.offset + levels[__builtin_ctz(lanes)];
        if (!vi_bits(levels > best)) continue;
        best = vf_largest(levels);
        state = b * FS_LANES + __builtin_ctz(vi_bits(levels == best));
    }
    if (state < 0) return FS_HMM_NO_PATH;
    *score = t.offset + best;
    for (ptrdiff_t frame = sequence->n_frames - 1; path && frame >= 0; frame--) {
        path[frame] = state;
        if (frame) state = best_source(plan, &t, t.rows[frame - 1], state);
    }
    return FS_HMM_DONE;
}
