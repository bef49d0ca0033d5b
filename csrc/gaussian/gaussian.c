#include "gaussian/tile.h"

static size_t workspace_bytes(const fs_gaussian_plan *plan) {
    fs_arena arena = fs_arena_on(NULL);
    lay_out_tile(plan, &arena);
    return fs_arena_bytes(&arena);
}

const fs_gaussian_kernels FS_TARGETED(fs_gaussian) = {
    plan_bytes, build_plan, workspace_bytes, score_frames, classify_frames, accumulate_frames, seed_next_centre,
    whitening_bytes, whiten,
};
