/* Steps of two points zigzag when the kernel matrix is nearly singular, as with the linear kernel or a large C. A Newton
 * step on the free points crosses such a valley at once. */
#include <math.h>

#include "svm/working_set.h"

/* The upper Cholesky factor of the free members' kernel matrix. A member that is pinned has a row and column of zeros. */
typedef struct {
    int size;
    double *values;
} factor;

static double *row_in(factor f, int row) { return f.values + (size_t)row * f.size; }

/* Returns 0 if the matrix is not positive definite. */
static int factorise(factor f) {
    for (int i = 0; i < f.size; i++) {
        double *restrict row = row_in(f, i);
        int k = 0;
        for (; k + 4 <= i; k += 4) {
            const double *a = row_in(f, k), *b = a + f.size, *c = b + f.size, *d = c + f.size;
            for (int j = i; j < f.size; j++) row[j] -= (a[i] * a[j] + b[i] * b[j]) + (c[i] * c[j] + d[i] * d[j]);
        }
        for (; k < i; k++)
            for (int j = i; j < f.size; j++) row[j] -= row_in(f, k)[i] * row_in(f, k)[j];
        if (!(row[i] > 0)) return 0;
        double scale = 1 / sqrt(row[i]);
        for (int j = i; j < f.size; j++) row[j] *= scale;
    }
    return 1;
}

static double dot(const double *a, const double *b, int count) {
    double sums[8] = {0}, sum = 0;
    int at = 0;
    for (; at + 8 <= count; at += 8)
        for (int way = 0; way < 8; way++) sums[way] += a[at + way] * b[at + way];
    for (; at < count; at++) sum += a[at] * b[at];
    return sum + (((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7])));
}

/* The step that levels `residuals` and keeps the sum of the coefficients. `ones` is for workings. */
static void solve(factor f, const double *residuals, double *restrict step, double *restrict ones) {
    for (int i = 0; i < f.size; i++) step[i] = residuals[i], ones[i] = 1;
    for (int i = 0; i < f.size; i++) {
        const double *row = row_in(f, i), inverse = row[i] > 0 ? 1 / row[i] : 0;
        double s = step[i] *= inverse, o = ones[i] *= inverse;
        for (int j = i + 1; j < f.size; j++) step[j] -= s * row[j], ones[j] -= o * row[j];
    }
    double level = dot(step, ones, f.size) / dot(ones, ones, f.size);
    for (int i = f.size - 1; i >= 0; i--) {
        const double *row = row_in(f, i), inverse = row[i] > 0 ? 1 / row[i] : 0;
        step[i] = (step[i] - level * ones[i] - dot(row + i + 1, step + i + 1, f.size - i - 1)) * inverse;
    }
}

/* Takes a member out of the factor, by rotating its row into the later ones. */
static void pin(factor f, int pinned) {
    double *restrict spare = row_in(f, pinned);
    for (int i = 0; i < pinned; i++) row_in(f, i)[pinned] = 0;
    for (int i = pinned + 1; i < f.size; i++) {
        double *restrict row = row_in(f, i);
        if (row[i] == 0) continue;
        double inverse = 1 / sqrt(row[i] * row[i] + spare[i] * spare[i]), cosine = row[i] * inverse, sine = spare[i] * inverse;
        for (int j = i; j < f.size; j++) {
            double rotated = cosine * row[j] + sine * spare[j];
            spare[j] = cosine * spare[j] - sine * row[j];
            row[j] = rotated;
        }
    }
    memset(spare, 0, sizeof *spare * f.size);
}

/* Packs a tile of members in double precision: `members[first...]`, or if that is NULL, those numbered from `first`. */
static double *pack_members(working_set *set, const int32_t *members, int first, int count) {
    int32_t rows[TILE];
    for (int lane = 0; lane < count; lane++) rows[lane] = point_at(set, members ? members[first + lane] : first + lane)->row;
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
            kernel_precisely(&set->kernel, set->problem->rows, point_at(set, members[i])->row, tile, values);
            for (int lane = 0; lane < TILE; lane++) sums[lane] += changes[i] * values[lane];
        }
        for (int lane = 0; lane < TILE; lane++) set->residuals[first + lane] -= (float)sums[lane];
        if (spend(set, 4.0 * TILE * count * (set->kernel.dimensions + 16))) return;
    }
}

double take_newton_step(working_set *set, double budget) {
    int32_t *members = set->fillers;
    int count = 0;
    for (int member = 0; member < set->size; member++)
        if (is_free(set, member)) members[count++] = member;
    factor f = {count, set->newton_space};
    double *residuals = row_in(f, count), *step = residuals + count, *ones = step + count, *changes = ones + count;

    /* The ridge outweighs the kernel values' rounding. It only shortens the step. */
    int factorised = 0;
    for (double ridge = set->stubborn ? 1e-13 : 1e-6; !factorised; ridge *= 30) {
        if (ridge > 1e-2) return budget;
        gather_kernel(set, members, f);
        for (int i = 0; i < count; i++) row_in(f, i)[i] += ridge * row_in(f, i)[i] + 1e-30;
        factorised = factorise(f);
    }
    for (int i = 0; i < count; i++) residuals[i] = set->residuals[members[i]], changes[i] = -point_at(set, members[i])->beta;

    double cycles = 0, each = count * (count / 2.0 + 60);
    for (int free = count; free >= 2 && cycles < budget && !spend(set, 16 * each); free--, cycles += each) {
        solve(f, residuals, step, ones);
        double share = 1, imbalance = 0;
        int blocker = -1;
        for (int i = 0; i < count; i++) imbalance += step[i];
        for (int i = 0; i < count; i++) {
            if (row_in(f, i)[i] == 0) continue;
            const svm_point *point = point_at(set, members[i]);
            step[i] -= imbalance / free;
            double room = step[i] > 0 ? point->highest - point->beta : point->beta - point->lowest;
            if (room < share * fabs(step[i])) share = room / fabs(step[i]), blocker = i;
        }
        if (!isfinite(imbalance)) break;
        for (int i = 0; i < count; i++) {
            svm_point *point = point_at(set, members[i]);
            double beta = i == blocker ? copysign(INFINITY, step[i]) : point->beta + share * step[i];
            point->beta = beta > point->highest ? point->highest : beta < point->lowest ? point->lowest : beta;
            residuals[i] *= 1 - share;
        }
        if (blocker < 0) break;
        pin(f, blocker);
    }

    for (int i = 0; i < count; i++) {
        changes[i] += point_at(set, members[i])->beta;
        set_bars(set, members[i], point_at(set, members[i]));
    }
    update_residuals(set, members, changes, count);
    return cycles;
}
