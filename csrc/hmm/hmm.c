#include "hmm/trellis.h"

static size_t n_slots(const fs_graph_plan *plan) { return (size_t)plan->n_terms * FS_LANES; }

static int32_t shortest_path(const fs_graph_plan *plan) { return plan->shortest_path; }

static size_t workspace_bytes(const fs_graph_plan *plan, ptrdiff_t n_frames, ptrdiff_t width, bool sums) {
    fs_arena arena = fs_arena_on(NULL);
    lay_out_trellis(plan, n_frames, sums, &arena);
    ptrdiff_t kept = width < plan->n_states ? width / FS_LANES + 1 : plan->n_blocks;
    for (int plane = 0; plane < 1 + sums; plane++)
        FS_TAKE(&arena, vf, n_frames * (kept + 1) + SPARE_ROWS * ((ptrdiff_t)plan->n_blocks + 2));
    return fs_arena_bytes(&arena);
}

const fs_hmm_kernels FS_TARGETED(fs_hmm) = {
    planning_bytes, measure_plan, build_plan, n_slots, shortest_path, workspace_bytes, best_path, sum_paths,
};
