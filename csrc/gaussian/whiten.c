/* From a covariance to its whitener. LAPACK's general inverse does four times the work, and wakes its own threads. */
#include "cholesky.h"
#include "gaussian/tile.h"

static factor take_factor(fs_arena *arena, int n_dims) {
    factor f = {.size = n_dims, .width = (n_dims + DOUBLE_LANES - 1) / DOUBLE_LANES};
    f.values = (double *)FS_TAKE(arena, vd, (size_t)n_dims * f.width);
    f.inverses = FS_TAKE(arena, double, n_dims);
    return f;
}

size_t whitening_bytes(int n_dims) {
    fs_arena arena = fs_arena_on(NULL);
    take_factor(&arena, n_dims), take_factor(&arena, n_dims);
    return fs_arena_bytes(&arena);
}

bool whiten(const double *covariance, int n_dims, double *whitener, void *workspace) {
    fs_arena arena = fs_arena_on(workspace);
    const factor root = take_factor(&arena, n_dims), inverse = take_factor(&arena, n_dims);
    const size_t row_bytes = sizeof(double) * n_dims;
    for (int i = 0; i < n_dims; i++) memcpy(row_in(root, i), covariance + (size_t)i * n_dims, row_bytes);
    if (!factorise(root)) return false;
    for (int i = n_dims - 1; i >= 0; i--) {
        vd *row = (vd *)row_in(inverse, i);
        memset(row, 0, sizeof(vd) * root.width);
        row_in(inverse, i)[i] = root.inverses[i];
        for (int k = i + 1; k < n_dims; k++) {
            const double weight = row_in(root, i)[k] * root.inverses[i];
            for (int v = k / DOUBLE_LANES; v < root.width; v++) row[v] -= weight * ((vd *)row_in(inverse, k))[v];
        }
        memcpy(whitener + (size_t)i * n_dims, row, row_bytes);
    }
    return true;
}
