/* The best path. The sweep keeps no back pointers: the way back finds again the one arc that it needs in each frame. */
#include "hmm/trellis.h"

/* Found for the whole block, so that the processor need not wait to learn which lane is wanted. */
FS_INLINE int32_t best_source(const fs_graph_plan *plan, const trellis *t, row from, int32_t state) {
    vf best = vf_splat(BARELY_ALIVE);
    vi chosen = vi_splat(from.low * FS_LANES);
    FOR_LIVE_TERMS(plan, &plan->blocks[plan->one_block ? 0 : (uint32_t)state / FS_LANES], from, {
        vf level = read_sources(t->levels, from, source, spread) + plan->log_weights[term];
        chosen = vi_select(level > best, source + vi_lanes() * !spread, chosen);
        best = vf_max(best, level);
    })
    return chosen[(uint32_t)state % FS_LANES];
}

FS_INLINE fs_hmm_status search(const fs_graph_plan *plan, const fs_sequence *sequence, double *score, int32_t *path,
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

fs_hmm_status best_path(const fs_graph_plan *plan, const fs_sequence *sequence, double *score, int32_t *path,
                        double *endings, void *workspace, size_t bytes) {
    const fs_sequence frames = *sequence;
    if (plan->one_block) {
        block only;
        const fs_graph_plan small = as_one_block(plan, &only);
        return search(&small, &frames, score, path, endings, workspace, bytes);
    }
    const fs_graph_plan large = as_many_blocks(plan);
    return search(&large, &frames, score, path, endings, workspace, bytes);
}
