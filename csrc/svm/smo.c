/* Sequential minimal optimisation: steps that move two members of the working set. */
#include <math.h>

#include "svm/working_set.h"

#define LEAST_CURVATURE 1e-12f

/* Finds the gap exactly, moves the level to its middle, and returns the member that most wants to rise. */
static int survey(working_set *set) {
    vf *residuals = (vf *)set->residuals;
    const vf *rise_bars = (vf *)set->rise_bars, *fall_bars = (vf *)set->fall_bars;
    vf tops = vf_splat(-BARRED), bottoms = vf_splat(BARRED);
    EACH_MEMBER_VECTOR(set, at, v) {
        tops = vf_max(residuals[at] - rise_bars[at], tops);
        bottoms = vf_min(residuals[at] + fall_bars[at], bottoms);
    }
    float top = vf_largest(tops), bottom = vf_smallest(bottoms), middle = (top + bottom) / 2;
    set->gap = top - bottom;
    if (set->gap < -BARRED / 2) return 0;
    int highest = 0;
    EACH_MEMBER_VECTOR(set, at, v) {
        unsigned found = vi_bits(residuals[at] - rise_bars[at] == top);
        if (found) highest = (int)at * FS_LANES + __builtin_ctz(found);
        residuals[at] -= middle;
    }
    set->level += middle;
    return highest;
}

/* Second-order selection (Fan, Chen and Lin, 2005): the partner with which `i` gains most. -1 if the gap is closed. */
FS_INLINE int choose_partner(const working_set *set, int i, const float *row, float tolerance, int linear) {
    const vf *residuals = (vf *)set->residuals, *fall_bars = (vf *)set->fall_bars, *diagonal = (vf *)set->diagonal;
    float top = set->residuals[i], own = set->diagonal[i];
    search s = start_search(set->size);
    vf widest = {0};
    EACH_MEMBER_VECTOR(set, at, v) {
        vf gap = vf_max(top - residuals[at] - fall_bars[at], (vf){0}), k = ((const vf *)row)[at];
        vf curvature = vf_max(linear ? diagonal[at] + own - 2 * k : 1 - k, vf_splat(LEAST_CURVATURE));
        widest = vf_max(widest, gap);
        consider(&s, v, gap * gap / curvature);
    }
    return vi_bits(widest > tolerance) ? winner(&s) : -1;
}

/* Raises beta i and lowers beta j as far as helps. Returns the next i. */
FS_INLINE int step(working_set *set, int i, int j, const float *row_i, const float *row_j, float overshoot) {
    svm_point *rising = point_at(set, i), *falling = point_at(set, j);
    float curvature = (row_i[i] - row_i[j]) + (row_j[j] - row_i[j]);
    curvature = curvature > LEAST_CURVATURE ? curvature : LEAST_CURVATURE;
    double amount = overshoot * (set->residuals[i] - set->residuals[j]) / curvature;
    double headroom = rising->highest - rising->beta, legroom = falling->beta - falling->lowest;
    amount = amount < headroom ? amount : headroom;
    amount = amount < legroom ? amount : legroom;
    rising->beta = amount == headroom ? rising->highest : rising->beta + amount;
    falling->beta = amount == legroom ? falling->lowest : falling->beta - amount;
    set_bars(set, i, rising);
    set_bars(set, j, falling);

    vf *residuals = (vf *)set->residuals;
    const vf *rise_bars = (vf *)set->rise_bars;
    search s = start_search(set->size);
    EACH_MEMBER_VECTOR(set, at, v) {
        vf residual = residuals[at] - (float)amount * (((const vf *)row_i)[at] - ((const vf *)row_j)[at]);
        residuals[at] = residual;
        consider(&s, v, residual - rise_bars[at]);
    }
    return winner(&s);
}

/* Returns how many of `count` steps it could take. */
static int take_steps(working_set *set, int i, int count, float tolerance) {
    /* Stepping past each pair's optimum, as in over-relaxation, helps the more the slower the problem has proved. */
    float overshoot = (float)(1 + 0.7 * set->iterations / (set->iterations + 2 * set->size));
    for (int taken = 0; taken < count; taken++) {
        if (i >= set->size || set->rise_bars[i] || set->abandoned) return taken;
        const float *row = row_of(set, i);
        int j = set->kernel.linear ? choose_partner(set, i, row, tolerance, 1)
                                   : choose_partner(set, i, row, tolerance, 0);
        if (j < 0 || j >= set->size || set->fall_bars[j] || !(set->residuals[i] > set->residuals[j])) return taken;
        i = step(set, i, j, row, row_of(set, j), overshoot);
    }
    return count;
}

static int count_free(const working_set *set) {
    int free = 0;
    for (int member = 0; member < set->size; member++) free += is_free(set, member);
    return free;
}

/* Newton steps take turns with steps of two points, so that each kind gets about half of the time. Where even that
 * crawls, Newton steps alone go on, as an active-set method: its cost does not grow with C or the features' scales. */
void optimise(working_set *set, double tolerance, int64_t iterations) {
    enum { STEPS_BETWEEN_SURVEYS = 64, ORDINARY_STEPS_A_MEMBER = 20 };
    /* Steps a member between shrinkings. Whatever leaves must be computed again later, which only many steps repay. */
    double patience = set->kernel.linear ? 0.25 : (set->kernel.dimensions + 16) / 32.0;
    int64_t started = set->iterations, last_shrunk = started;
    double stepping = 0, newton_cost = 0; /* in cycles, roughly, since the last Newton step */
    for (int i = survey(set); set->gap > tolerance && set->iterations < iterations; i = survey(set)) {
        if (set->abandoned) return;
        if (set->iterations - last_shrunk > set->size * patience) {
            last_shrunk = set->iterations;
            shrink(set, set->gap * 0.5);
            i = survey(set);
        }
        int left = (int)fmin(iterations - set->iterations, MOST_FREE);
        double excess = (set->iterations - started - 500.0) / set->size - ORDINARY_STEPS_A_MEMBER;
        if (set->stubborn || excess > 0) {
            int free = count_free(set), guests = smaller(16 + free / 4, left);
            set->stubborn |= excess > 2 * free;
            if (set->stubborn && free + guests <= MOST_FREE) {
                take_newton_step(set, guests, INFINITY);
                set->iterations += guests;
                continue;
            }
        }
        if (stepping > newton_cost) {
            int free = count_free(set);
            newton_cost = free * (2 * free * (free / 40.0 + 8) + set->size / 4.0) + 4e4;
            if (stepping > newton_cost) {
                stepping = free >= 2 && free <= MOST_FREE ? -take_newton_step(set, 0, 1.5 * stepping) : 0;
                continue;
            }
        }
        int taken = take_steps(set, i, smaller(left, STEPS_BETWEEN_SURVEYS), (float)tolerance);
        set->iterations += taken;
        stepping += taken * (set->size + 200.0);
        if (spend(set, 16.0 * taken * (set->size + 200)) || !taken) break;
    }
    for (int member = 0; member < set->size; member++)
        point_at(set, member)->residual = set->residuals[member] + set->level;
}
