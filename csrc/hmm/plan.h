/* A graph, arranged for vectors.
 *
 * States form blocks of FS_LANES. The arcs into a block are grouped into terms, each one vector of weights. A shifted
 * term reads neighbouring sources, which covers self-loops and chains; a spread term reads one source for every lane,
 * which covers dense matrices and hubs. */
#ifndef FS_HMM_PLAN_H
#define FS_HMM_PLAN_H

#include "arena.h"
#include "hmm/hmm.h"
#include "simd_math.h"

/* Stands for the logarithm of zero, so that differences are never NaN. */
#define DEAD -1e30f
#define BARELY_ALIVE -1e29f

/* mantissa * 2^exponent, with the mantissa in [1, 2) and a whole exponent. Such numbers multiply and add almost as
 * cheaply as floats and never underflow, so path sums need neither logarithms nor scaling. */
typedef struct {
    vf mantissa, exponent;
} wide;

FS_INLINE wide wide_from_log(vf log) {
    vf log2 = vf_max(log * (float)FS_LOG2E, vf_splat(DEAD));
    vf whole = (log2 + FS_ROUNDER) - FS_ROUNDER;
    /* Past 2^22 the rounding above is loose, and the fraction no longer matters. */
    vf fraction = vf_min(vf_max(log2 - whole, vf_splat(-0.5f)), vf_splat(0.5f));
    return (wide){vf_exp2_fraction(fraction), whole};
}

FS_INLINE wide wide_normalised(vf mantissa, vf exponent) {
    vf carried = __builtin_convertvector(((vi)mantissa >> 23) - 127, vf);
    return (wide){(vf)(((vi)mantissa & 0x007fffff) | 0x3f800000), exponent + carried};
}

/* x / 2^exponent, which must not be far above 1; zero if it is too small for a float. */
FS_INLINE vf wide_to_float(wide x, float exponent) {
    return x.mantissa * vf_pow2(vf_max(x.exponent - exponent, vf_splat(-127)));
}

typedef struct {
    int32_t first_term, first_spread, last_term;
    int32_t column;     /* the first of FS_LANES neighbouring columns that the states read, or -1 */
    int32_t reach_low;  /* no arc from this block or a later one goes below this block */
    int32_t reach_high; /* no arc from this block or an earlier one goes up to this block */
} block;

struct fs_graph_plan {
    int32_t n_states, n_blocks, n_terms, most_terms, work_per_block, shortest_path;
    int32_t start_low, start_high; /* the blocks where a path can start */
    bool dense;                    /* many states reach many: all terms are spread, and `plain_weights` exists */
    bool one_block;
    block *blocks;
    int32_t *emits;
    vf *start, *final;
    vi *frames_to_end; /* the fewest frames that must follow each state */
    int32_t *sources;  /* terms: the state that lane 0 reads */
    vf *log_weights;   /* terms */
    wide *weights;     /* terms */
    vf *plain_weights; /* terms */
};

#define planning_bytes FS_TARGETED(fs_hmm_planning_bytes)
#define measure_plan FS_TARGETED(fs_hmm_measure_plan)
#define build_plan FS_TARGETED(fs_hmm_build_plan)

size_t planning_bytes(const fs_graph *graph);
size_t measure_plan(const fs_graph *graph, void *scratch);
const fs_graph_plan *build_plan(const fs_graph *graph, void *scratch, void *memory, int64_t *slots);

#endif
