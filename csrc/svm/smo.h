/* Sequential minimal optimisation over a working set: a packed copy of the points that may still move.
 *
 * A point's coefficient is beta = y alpha, and its residual is y - sum(beta K). At the optimum no point whose beta can
 * rise has a larger residual than a point whose beta can fall, and the level between them is the intercept. */
#ifndef FS_SVM_SMO_H
#define FS_SVM_SMO_H

#include "svm/cache.h"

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
    fs_svm_kernel kernel;
    svm_point *points;
    int64_t iterations;
    double unpolled; /* work since the host was last polled */
    int abandoned;
    double level, gap;

    /* By member. */
    int size;
    int32_t *point_of, *holes, *fillers;
    float *tiles, *diagonal;
    float *residuals;                /* less the level, so that single precision is enough */
    float *rise_bars, *fall_bars;    /* 0 if beta can move that way, else huge */
    row_cache cache;
} working_set;

/* How far a point's residual is on the side of `level` where it has no reason to move. */
static inline double slack(const svm_point *point, double residual, double level) {
    double above = residual - level;
    return point->beta == point->lowest ? -above : point->beta == point->highest ? above : -__builtin_fabs(above);
}

#define smo_lay_out FS_TARGETED(fs_svm_smo_lay_out)
#define smo_admit FS_TARGETED(fs_svm_smo_admit)
#define smo_shrink FS_TARGETED(fs_svm_smo_shrink)
#define smo_solve FS_TARGETED(fs_svm_smo_solve)
#define smo_spend FS_TARGETED(fs_svm_smo_spend)

void smo_lay_out(working_set *, fs_arena *, int points, int dimensions, size_t cache_bytes);
/* Adds points, and takes every member's residual from `points`. */
void smo_admit(working_set *, const int32_t *newcomers, int count);
/* Removes the members with more slack than `margin`, if there are at least `fewest`. */
void smo_shrink(working_set *, double margin, int fewest);
/* Steps until the members' gap is within `tolerance` or `iterations` is reached; returns their residuals to `points`. */
void smo_solve(working_set *, double tolerance, int64_t iterations);
/* Counts multiply-adds, and polls the host every few hundredths of a second. Returns `abandoned`. */
int smo_spend(working_set *, double work);

#endif
