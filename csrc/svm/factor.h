/* Newton steps from the factor of a kernel matrix. A point that is pinned has a row, a column and an inverse of 0. */
#ifndef FS_SVM_FACTOR_H
#define FS_SVM_FACTOR_H

#include "cholesky.h"

/* The step that levels `residuals` and keeps the sum of the coefficients. `workings` is three more such vectors. */
static inline void solve(factor f, const double *residuals, double *step, double *workings) {
    int padded = f.width * DOUBLE_LANES;
    double *ones = workings, *half_step = ones + padded, *half_ones = half_step + padded, along = 0, length = 0;
    for (int i = 0; i < padded; i++) step[i] = residuals[i], ones[i] = 1;
    for (int i = 0; i < f.size; i++) {
        if (f.inverses[i] == 0) continue;
        const vd *row = (vd *)row_in(f, i);
        double s = half_step[i] = step[i] * f.inverses[i], o = half_ones[i] = ones[i] * f.inverses[i];
        for (int v = i / DOUBLE_LANES; v < f.width; v++) ((vd *)step)[v] -= s * row[v], ((vd *)ones)[v] -= o * row[v];
        along += s * o, length += o * o;
    }
    memset(step, 0, padded * sizeof *step);
    for (int i = f.size - 1; i >= 0; i--) {
        if (f.inverses[i] == 0) continue;
        const double *row = row_in(f, i);
        int next = i / DOUBLE_LANES + 1;
        vd sums = {0};
        for (int v = f.width - 1; v >= next; v--) sums += ((const vd *)row)[v] * ((vd *)step)[v];
        double rest = half_step[i] - along / length * half_ones[i] - vd_sum(sums);
        for (int j = next * DOUBLE_LANES - 1; j > i; j--) rest -= row[j] * step[j];
        step[i] = rest * f.inverses[i];
    }
}

/* Takes a point out, by rotating its row into the later ones. */
static inline void pin(factor f, int pinned) {
    double *spare = row_in(f, pinned);
    for (int i = 0; i <= pinned; i++) row_in(f, i)[pinned] = 0;
    f.inverses[pinned] = 0;
    for (int i = pinned + 1; i < f.size; i++) {
        if (f.inverses[i] == 0) continue;
        double *row = row_in(f, i), inverse = f.inverses[i] = 1 / sqrt(row[i] * row[i] + spare[i] * spare[i]);
        double cosine = row[i] * inverse, sine = spare[i] * inverse;
        for (int v = i / DOUBLE_LANES; v < f.width; v++) {
            vd kept = ((vd *)row)[v], given = ((vd *)spare)[v];
            ((vd *)row)[v] = cosine * kept + sine * given;
            ((vd *)spare)[v] = cosine * given - sine * kept;
        }
    }
}

#endif
