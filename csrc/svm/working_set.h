/* The working set: a packed copy of the points that may still move, and their kernel rows.
 *
 * A point's coefficient is beta = y alpha, and its residual is y - sum(beta K). At the optimum no point whose beta can
 * rise has a larger residual than a point whose beta can fall, and the level between them is the intercept. */
#ifndef FS_SVM_WORKING_SET_H
#define FS_SVM_WORKING_SET_H

#include "svm/cache.h"

#define BARRED 1e30f
/* Threads share a job in at most this many parts; a Newton step takes at most this many free points. */
enum { MOST_PARTS = 16, MOST_FREE = 640 };

typedef struct {
    double beta, lowest, highest;
    double residual;                 /* as last computed */
    double base_beta, base_residual; /* when all residuals were last computed together */
    int32_t place, row;
    int32_t is_member, is_fresh;
} svm_point;

typedef struct {
    const fs_svm_problem *problem;
    fs_svm_host *host;
    fs_float_mode host_mode; /* the host is always called in its own mode */
    fs_svm_kernel kernel;
    svm_point *points;
    int64_t iterations;
    double unpolled; /* work since the host was last polled */
    int abandoned;
    int stubborn; /* steps of two points make little headway, so Newton steps in double precision take over */
    double level, gap;

    /* By member. */
    int size;
    int32_t *point_of, *holes, *fillers;
    float *tiles, *diagonal;
    float *residuals;                /* less the level, so that single precision is enough */
    float *rise_bars, *fall_bars;    /* 0 if beta can move that way, else huge */
    row_cache cache;
    int64_t next_sweep; /* on the cache's clock */

    char *scratch; /* a tile of doubles for each part */
    size_t scratch_bytes;
    double *newton_space;
} working_set;

/* How far a point's residual is on the side of `level` where it has no reason to move. */
static inline double slack(const svm_point *point, double residual, double level) {
    double above = residual - level;
    return point->beta == point->lowest ? -above : point->beta == point->highest ? above : -__builtin_fabs(above);
}

/* Up to this many members, computing the whole kernel matrix is faster than computing rows on demand. */
static inline int worth_all_rows(const fs_svm_kernel *kernel) {
    return kernel->linear ? 300 : smaller(50 * (kernel->dimensions + 16), 5000);
}

static inline svm_point *point_at(const working_set *set, int member) { return &set->points[set->point_of[member]]; }
static inline int is_free(const working_set *set, int member) {
    return set->rise_bars[member] + set->fall_bars[member] == 0;
}

FS_INLINE void set_bars(working_set *set, int member, const svm_point *point) {
    set->rise_bars[member] = BARRED * (point->beta >= point->highest);
    set->fall_bars[member] = BARRED * (point->beta <= point->lowest);
}

/* A search for the largest value hides each member's number in the low bits, so one maximum finds both. */
typedef struct {
    vi members, mask;
    vf best[TILE_VECTORS];
} search;

FS_INLINE search start_search(int size) {
    search s = {vi_lanes(), vi_splat((int32_t)(~0u >> __builtin_clz(whole_tiles(size)))), {{0}}};
    EACH_VECTOR(v) s.best[v] = vf_splat(-4 * BARRED);
    return s;
}

FS_INLINE void consider(search *s, int v, vf values) {
    s->best[v] = vf_max((vf)(((vi)values & ~s->mask) | s->members), s->best[v]);
    s->members += FS_LANES;
}

FS_INLINE vf lane_winners(const search *s) { return vf_max(vf_max(s->best[0], s->best[1]), s->best[2]); }
FS_INLINE int member_in(const search *s, float key) { return ((vi)vf_splat(key) & s->mask)[0]; }
FS_INLINE int winner(const search *s) { return member_in(s, vf_largest(lane_winners(s))); }

#define EACH_MEMBER_VECTOR(set, at, v)                                                         \
    for (ptrdiff_t first = 0, end = whole_tiles((set)->size) / FS_LANES; first < end; first += TILE_VECTORS) \
        FS_UNROLL for (ptrdiff_t v = 0, at = first; v < TILE_VECTORS; v++, at++)

#define lay_out_set FS_TARGETED(fs_svm_lay_out_set)
#define spend FS_TARGETED(fs_svm_spend)
#define share_out FS_TARGETED(fs_svm_share_out)
#define admit FS_TARGETED(fs_svm_admit)
#define shrink FS_TARGETED(fs_svm_shrink)
#define compute_row FS_TARGETED(fs_svm_compute_row)
#define take_newton_step FS_TARGETED(fs_svm_take_newton_step)
#define optimise FS_TARGETED(fs_svm_optimise)

void lay_out_set(working_set *, fs_arena *, int points, int dimensions, size_t cache_bytes);
/* Counts multiply-adds, and polls the host every few hundredths of a second. Returns `abandoned`. */
int spend(working_set *, double work);
/* Calls job(data, start, stop, scratch) over [0, count), cut at tiles, on threads if the multiply-adds repay them. */
void share_out(working_set *, void (*job)(void *, int, int, void *), void *data, int count, double work_each);

/* Adds points, and takes every member's residual from `points`. */
void admit(working_set *, const int32_t *newcomers, int count);
/* Removes the members with more slack than `margin`, if they are a fair part of the set. */
void shrink(working_set *, double margin);

const float *compute_row(working_set *, int member);

/* The row stays valid until the next but one is asked for. */
FS_INLINE const float *row_of(working_set *set, int member) {
    const float *row = cache_find(&set->cache, member);
    return row ? row : compute_row(set, member);
}

/* Moves the free members, and up to `guests` from the bounds, toward their joint optimum. Stops at about `budget`
 * cycles, and returns the cycles used. */
double take_newton_step(working_set *, int guests, double budget);
/* Steps until the members' gap is within `tolerance` or `iterations` is reached, then writes back the residuals. */
void optimise(working_set *, double tolerance, int64_t iterations);

#endif
