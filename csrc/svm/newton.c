/* Steps of two points zigzag when the kernel matrix is nearly singular, as with the linear kernel or a large C. A
 * Newton step on the free points crosses such a valley at once. */
#include "svm/factor.h"
#include "svm/working_set.h"

/* Packs a tile of members in double precision: `members[first...]`, or if that is NULL, those numbered from `first`. */
static double *pack_members(working_set *set, const int32_t *members, int first, int count) {
    int32_t rows[TILE];
    for (int lane = 0; lane < count; lane++)
        rows[lane] = point_at(set, members ? members[first + lane] : first + lane)->row;
    pack_precisely(&set->kernel, set->problem->rows, rows, count, (double *)set->scratch);
    return (double *)set->scratch;
}

static void gather_kernel(working_set *set, const int32_t *members, factor f) {
    for (int i = 0; i < f.size && !set->stubborn; i++) {
        const float *row = row_of(set, members[i]);
        for (int j = i; j < f.size; j++) row_in(f, i)[j] = row[members[j]];
    }
    for (int first = 0; first < f.size && set->stubborn; first += TILE) {
        int count = smaller(TILE, f.size - first);
        double values[TILE], *tile = pack_members(set, members, first, count);
        for (int i = 0; i < first + count; i++) {
            kernel_precisely(&set->kernel, set->problem->rows, point_at(set, members[i])->row, tile, values);
            memcpy(row_in(f, i) + first, values, count * sizeof *values);
        }
        if (spend(set, 4.0 * TILE * first * (set->kernel.dimensions + 16))) return;
    }
}

static void update_residuals(working_set *set, const int32_t *members, const double *changes, int count) {
    for (int i = 0; i < count && !set->stubborn; i++) {
        const vf *row = (const vf *)row_of(set, members[i]);
        EACH_MEMBER_VECTOR(set, at, v) ((vf *)set->residuals)[at] -= (float)changes[i] * row[at];
    }
    for (int first = 0; first < set->size && set->stubborn; first += TILE) {
        double values[TILE], sums[TILE] = {0}, *tile = pack_members(set, NULL, first, smaller(TILE, set->size - first));
        for (int i = 0; i < count; i++) {
            if (changes[i] == 0) continue;
            kernel_precisely(&set->kernel, set->problem->rows, point_at(set, members[i])->row, tile, values);
            for (int lane = 0; lane < TILE; lane++) sums[lane] += changes[i] * values[lane];
        }
        for (int lane = 0; lane < TILE; lane++) set->residuals[first + lane] -= (float)sums[lane];
        if (spend(set, 4.0 * TILE * count * (set->kernel.dimensions + 16))) return;
    }
}

/* Lists the free members, then up to `guests` of those at a bound that most want to leave it. */
static int choose_members(working_set *set, int guests, int32_t *members) {
    int count = 0;
    double sum = 0;
    for (int member = 0; member < set->size; member++)
        if (is_free(set, member)) members[count++] = member, sum += set->residuals[member];
    if (!guests) return count;

    const vf *residuals = (vf *)set->residuals, *rise_bars = (vf *)set->rise_bars, *fall_bars = (vf *)set->fall_bars;
    vf *urges = (vf *)set->holes;
    float level = count ? (float)(sum / count) : 0;
    EACH_MEMBER_VECTOR(set, at, v) {
        vf urge = vf_max(residuals[at] - level - rise_bars[at], level - residuals[at] - fall_bars[at]);
        urges[at] = (vf)((vi)urge & (rise_bars[at] + fall_bars[at] > 0));
    }
    for (; guests > 0; guests--) {
        search s = start_search(set->size);
        EACH_MEMBER_VECTOR(set, at, v) consider(&s, v, urges[at]);
        int member = winner(&s);
        if (!(urges[member / FS_LANES][member % FS_LANES] > 0)) break;
        urges[member / FS_LANES][member % FS_LANES] = 0;
        members[count++] = member;
    }
    return count;
}

/* The ridge outweighs the kernel values' rounding. It only shortens the step. */
static int factorise_kernel(working_set *set, const int32_t *members, factor f) {
    for (double ridge = set->stubborn ? 1e-13 : 1e-6; ridge < 1e-2 && !set->abandoned; ridge *= 30) {
        gather_kernel(set, members, f);
        for (int i = 0; i < f.size; i++) row_in(f, i)[i] += ridge * row_in(f, i)[i] + 1e-30;
        if (factorise(f)) return 1;
    }
    return 0;
}

/* Follows `step` until a member meets a bound, and pins all that cannot go on. Returns the share that was taken. */
static double advance(working_set *set, const int32_t *members, factor f, double *step) {
    double share = 1, imbalance = 0;
    int moving = 0, blocker = -1;
    for (int i = 0; i < f.size; i++) imbalance += step[i], moving += f.inverses[i] != 0;
    if (moving < 2 || !isfinite(imbalance)) return 1;
    for (int i = 0; i < f.size; i++) {
        if (f.inverses[i] == 0) continue;
        const svm_point *point = point_at(set, members[i]);
        step[i] -= imbalance / moving;
        double room = step[i] > 0 ? point->highest - point->beta : point->beta - point->lowest;
        if (room < share * fabs(step[i])) share = room / fabs(step[i]), blocker = i;
    }
    for (int i = f.size - 1; i >= 0; i--) {
        if (f.inverses[i] == 0) continue;
        svm_point *point = point_at(set, members[i]);
        double bound = step[i] > 0 ? point->highest : point->lowest;
        point->beta += share * step[i];
        if (i == blocker || (step[i] > 0 ? point->beta >= bound : point->beta <= bound)) point->beta = bound, pin(f, i);
    }
    return share;
}

double take_newton_step(working_set *set, int guests, double budget) {
    int32_t *members = set->fillers;
    int count = choose_members(set, guests, members), padded = (int)fs_round_up(count, DOUBLE_LANES);
    double *residuals = set->newton_space, *changes = residuals + padded, *step = changes + padded;
    double *inverses = step + padded, *workings = inverses + padded;
    factor f = {count, padded / DOUBLE_LANES, workings + 3 * padded, inverses};
    if (!factorise_kernel(set, members, f)) return budget;
    memset(residuals, 0, padded * sizeof *residuals);
    for (int i = 0; i < count; i++) {
        residuals[i] = set->residuals[members[i]];
        changes[i] = -point_at(set, members[i])->beta;
    }

    double cycles = 0, each = count * (count / 2.0 + 60);
    for (double share = 0; share < 1 && cycles < budget && !spend(set, 16 * each); cycles += each) {
        solve(f, residuals, step, workings);
        share = advance(set, members, f, step);
        for (int i = 0; i < count; i++) residuals[i] *= 1 - share;
    }

    for (int i = 0; i < count; i++) {
        changes[i] += point_at(set, members[i])->beta;
        set_bars(set, members[i], point_at(set, members[i]));
    }
    update_residuals(set, members, changes, count);
    return cycles;
}
