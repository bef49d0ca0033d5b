#include "svm/smo.h"

#include <math.h>

#define BARRED 1e30f
#define LEAST_CURVATURE 1e-12f
#include "svm/tune.h"

void smo_lay_out(working_set *set, fs_arena *arena, int points, int dimensions, size_t cache_bytes) {
    int padded = whole_tiles(points);
    set->points = FS_TAKE(arena, svm_point, points);
    set->point_of = FS_TAKE(arena, int32_t, points);
    set->holes = FS_TAKE(arena, int32_t, points);
    set->fillers = FS_TAKE(arena, int32_t, points);
    set->tiles = FS_TAKE(arena, float, packed_floats(points, dimensions));
    set->diagonal = FS_TAKE(arena, float, padded);
    set->residuals = FS_TAKE(arena, float, padded);
    set->rise_bars = FS_TAKE(arena, float, padded);
    set->fall_bars = FS_TAKE(arena, float, padded);
    cache_lay_out(&set->cache, arena, points, cache_bytes);
}

int smo_spend(working_set *set, double work) {
    if ((set->unpolled += work) > 3e8 && !set->abandoned) {
        set->unpolled = 0;
        set->abandoned = set->host->poll(set->host);
    }
    return set->abandoned;
}

static svm_point *point_at(const working_set *set, int member) { return &set->points[set->point_of[member]]; }
static float *packed(const working_set *set, int member) { return set->tiles + packed_at(member, set->kernel.dimensions); }

FS_INLINE void set_bars(working_set *set, int member, const svm_point *point) {
    set->rise_bars[member] = BARRED * (point->beta >= point->highest);
    set->fall_bars[member] = BARRED * (point->beta <= point->lowest);
}

static void bar_padding(working_set *set) {
    for (int member = set->size; member < whole_tiles(set->size); member++) {
        set->residuals[member] = set->diagonal[member] = 0;
        set->rise_bars[member] = set->fall_bars[member] = BARRED;
    }
}

/* Computes the rows of up to GROUP members, which have slots, from column `start` on. */
static void fill_rows(working_set *set, const int members[], int count, int start) {
    const float *points[GROUP];
    float *rows[GROUP];
    for (int r = 0; r < count; r++) {
        points[r] = packed(set, members[r]);
        rows[r] = cache_slot(&set->cache, set->cache.slot_of[members[r]]);
    }
    kernel_rows(&set->kernel, points, count, set->tiles, start, set->size, rows);
    STAT(1, (double)count * (set->size - start));
    smo_spend(set, (double)GROUP * (set->size - start) * (set->kernel.dimensions + 16));
}

void smo_admit(working_set *set, const int32_t *newcomers, int count) {
    int kept = set->size, dimensions = set->kernel.dimensions;
    for (int n = 0; n < count; n++) {
        int member = set->size++;
        svm_point *point = &set->points[set->point_of[member] = newcomers[n]];
        point->is_member = 1;
        pack_point(&set->kernel, set->problem->rows, point->row, set->tiles, member);
        set->diagonal[member] = set->kernel.linear ? -2 * packed(set, member)[dimensions * TILE] : 1;
        set_bars(set, member, point);
    }
    for (int member = 0; member < set->size; member++)
        set->residuals[member] = (float)(point_at(set, member)->residual - set->level);
    bar_padding(set);
    if (!count) return;

    cache_widen(&set->cache, kept, set->size);
    int group[GROUP], grouped = 0;
    for (int member = 0; member < kept && !set->abandoned; member++) {
        /* A member at a bound seldom moves again, so its row is not worth completing. */
        if (set->rise_bars[member] + set->fall_bars[member] > 0) cache_release(&set->cache, member);
        if (set->cache.slot_of[member] >= 0) group[grouped++] = member;
        if (grouped == GROUP || (grouped && member == kept - 1)) fill_rows(set, group, grouped, kept), grouped = 0;
    }
}

static int is_idle(const working_set *set, int member, double margin) {
    float residual = set->residuals[member];
    return (residual - set->rise_bars[member] < -margin) & (residual + set->fall_bars[member] > margin);
}

static void move_member(working_set *set, int from, int to) {
    set->point_of[to] = set->point_of[from];
    set->diagonal[to] = set->diagonal[from];
    set->residuals[to] = set->residuals[from];
    set_bars(set, to, point_at(set, to));
    float *source = packed(set, from), *target = packed(set, to);
    for (int k = 0; k <= set->kernel.dimensions; k++) target[k * TILE] = source[k * TILE];
    int slot = set->cache.slot_of[to] = set->cache.slot_of[from];
    if (slot >= 0) set->cache.member_of[slot] = to;
}

void smo_shrink(working_set *set, double margin, int fewest) {
    int size = set->size, moves = 0;
    for (int member = 0; member < set->size; member++) size -= is_idle(set, member, margin);
    if (set->size - size < fewest || size < 2 || !set->problem->shrinking) return;

    /* The last members fill the holes, so that each cached row changes in few places. */
    for (int member = 0, holes = 0; member < set->size; member++) {
        if (is_idle(set, member, margin)) {
            svm_point *point = point_at(set, member);
            point->residual = set->residuals[member] + set->level;
            point->is_member = 0;
            cache_release(&set->cache, member);
            set->holes[holes++] = member;
        } else if (member >= size) {
            set->fillers[moves] = member;
            move_member(set, member, set->holes[moves++]);
        }
    }
    for (int slot = 0; slot < set->cache.opened; slot++) {
        if (set->cache.member_of[slot] < 0) continue;
        float *row = cache_slot(&set->cache, slot);
        for (int move = 0; move < moves; move++) row[set->holes[move]] = row[set->fillers[move]];
    }
    set->size = size;
    bar_padding(set);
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

/* Four rows cost little more than one, so a miss also brings in the worst violators that have no row. */
static const float *compute_row(working_set *set, int member) {
    row_cache *cache = &set->cache;
    int group[GROUP] = {member}, count = 1;
    cache_claim(cache, member);
    if (cache->slots > 2 * GROUP) {
        const vf *residuals = (vf *)set->residuals, *rise_bars = (vf *)set->rise_bars, *fall_bars = (vf *)set->fall_bars;
        search s = start_search(set->size);
        EACH_MEMBER_VECTOR(set, at, v) {
            vf violation = vf_max(residuals[at] - rise_bars[at], -residuals[at] - fall_bars[at]);
            consider(&s, v, (vf)((vi)violation & (((vi *)cache->slot_of)[at] < 0)));
        }
        vf keys = lane_winners(&s);
        for (float key; count < GROUP && (key = vf_largest(keys)) > 1e-20f;) {
            cache_claim(cache, group[count++] = member_in(&s, key));
            keys = (vf)((vi)keys & (keys != key));
        }
    }
    fill_rows(set, group, count, 0);
    return cache_find(cache, member);
}

FS_INLINE const float *row_of(working_set *set, int member) {
    const float *row = cache_find(&set->cache, member);
    return row ? row : compute_row(set, member);
}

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
FS_INLINE int step(working_set *set, int i, int j, const float *row_i, const float *row_j) {
    svm_point *rising = point_at(set, i), *falling = point_at(set, j);
    float curvature = (row_i[i] - row_i[j]) + (row_j[j] - row_i[j]);
    double amount = (set->residuals[i] - set->residuals[j]) / (curvature > LEAST_CURVATURE ? curvature : LEAST_CURVATURE);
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
    for (int taken = 0; taken < count; taken++) {
        if (i >= set->size || set->rise_bars[i] || set->abandoned) return taken;
        const float *row = row_of(set, i);
        int j = set->kernel.linear ? choose_partner(set, i, row, tolerance, 1) : choose_partner(set, i, row, tolerance, 0);
        if (j < 0 || j >= set->size || set->fall_bars[j] || !(set->residuals[i] > set->residuals[j])) return taken;
        i = step(set, i, j, row, row_of(set, j));
    }
    return count;
}

void smo_solve(working_set *set, double tolerance, int64_t iterations) {
    enum { STEPS_BETWEEN_SURVEYS = 64 };
    int64_t last_shrunk = set->iterations;
    for (int i = survey(set); set->gap > tolerance && set->iterations < iterations; i = survey(set)) {
        /* Whatever leaves must be computed again later, which only many steps repay. */
        if (set->iterations - last_shrunk > set->size * (set->kernel.linear ? P(0, 0.25) : P(1, 1) * (set->kernel.dimensions + 16) / 32)) {
            last_shrunk = set->iterations;
            smo_shrink(set, set->gap * P(2, 0.5), set->size / 8 + 1);
            i = survey(set);
        }
        int64_t left = iterations - set->iterations;
        int taken = take_steps(set, i, left < STEPS_BETWEEN_SURVEYS ? (int)left : STEPS_BETWEEN_SURVEYS, (float)tolerance);
        set->iterations += taken;
        STAT(0, (double)taken * set->size);
        if (smo_spend(set, 16.0 * taken * (set->size + 200)) || !taken) break;
    }
    for (int member = 0; member < set->size; member++)
        point_at(set, member)->residual = set->residuals[member] + set->level;
}
