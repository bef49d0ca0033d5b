#include "svm/kernel.h"

#include <math.h>

typedef enum { LINEAR, RBF_BY_PRODUCTS, RBF_BY_DIFFERENCES } kernel_form;

int pack_point(const fs_svm_kernel *kernel, fs_svm_rows rows, int row, float *tiles, int point) {
    /* Far enough for any RBF value to be zero, and small enough to square. */
    const float limit = 1e15f;
    int dimensions = kernel->dimensions;
    float *to = tiles + packed_at(point, dimensions);
    if (point % TILE == 0) memset(to, 0, packed_floats(1, dimensions) * sizeof *to);
    double scale = kernel->linear ? 1 : sqrt(2 * FS_LOG2E * kernel->gamma), norm = 0, poison = 0;
    for (int k = 0; k < dimensions; k++) {
        double centred = coordinate(rows, (size_t)row * dimensions + k) - (kernel->centre ? kernel->centre[k] : 0);
        float x = (float)(centred * scale);
        x = x < limit ? x : limit;
        to[k * TILE] = x = x > -limit ? x : -limit;
        norm += (double)x * x;
        poison += centred * 0;
    }
    to[dimensions * TILE] = (float)(-0.5 * norm);
    return poison != 0;
}

FS_INLINE void meet_tile(kernel_form form, int count, int dimensions, const float *const points[], const float *tile,
                         float *const out[], size_t at) {
    const vf *columns = (const vf *)tile;
    vf sums[GROUP][TILE_VECTORS];
    FS_UNROLL for (int r = 0; r < count; r++) EACH_VECTOR(v) {
        sums[r][v] = (vf){0};
        if (form == RBF_BY_PRODUCTS) sums[r][v] = columns[dimensions * TILE_VECTORS + v] + points[r][dimensions * TILE];
    }
    for (ptrdiff_t k = 0; k < dimensions; k++) {
        FS_UNROLL for (int r = 0; r < count; r++) {
            vf x = vf_splat(points[r][k * TILE]);
            EACH_VECTOR(v) {
                vf z = columns[k * TILE_VECTORS + v];
                if (form == RBF_BY_DIFFERENCES) sums[r][v] += (x - z) * (x - z);
                else sums[r][v] += x * z;
            }
        }
    }
    FS_UNROLL for (int r = 0; r < count; r++) EACH_VECTOR(v) {
        vf sum = sums[r][v];
        if (form == RBF_BY_DIFFERENCES) sum *= -0.5f;
        if (form != LINEAR) sum = vf_exp2(sum);
        ((vf *)(out[r] + at))[v] = sum;
    }
}

FS_INLINE void meet_tile_in_form(const fs_svm_kernel *kernel, int count, const float *const points[], const float *tile,
                                 float *const out[], size_t at) {
    if (kernel->linear) meet_tile(LINEAR, count, kernel->dimensions, points, tile, out, at);
    else if (kernel->spread_out) meet_tile(RBF_BY_DIFFERENCES, count, kernel->dimensions, points, tile, out, at);
    else meet_tile(RBF_BY_PRODUCTS, count, kernel->dimensions, points, tile, out, at);
}

void kernel_rows(const fs_svm_kernel *kernel, const float *const points[], int count, const float *tiles, int start,
                 int stop, float *const out[]) {
    /* A short group repeats its last point, which costs no more than reading the tiles again would. */
    const float *group[GROUP];
    float *rows[GROUP];
    for (int r = 0; r < GROUP; r++) group[r] = points[smaller(r, count - 1)], rows[r] = out[smaller(r, count - 1)];
    for (int at = start / TILE * TILE; at < stop; at += TILE) {
        const float *tile = tiles + (size_t)at * (kernel->dimensions + 1);
        if (count == 1) meet_tile_in_form(kernel, 1, group, tile, rows, at);
        else meet_tile_in_form(kernel, GROUP, group, tile, rows, at);
    }
}

void kernel_block(const fs_svm_kernel *kernel, const float *tiles, int count, const float *tile, float *out) {
    for (int p = 0; p < count; p += GROUP) {
        const float *first = tiles + packed_at(p, kernel->dimensions);
        const float *group[GROUP] = {first, first + 1, first + 2, first + 3};
        float *rows[GROUP] = {out, out + TILE, out + 2 * TILE, out + 3 * TILE};
        meet_tile_in_form(kernel, GROUP, group, tile, rows, (size_t)p * TILE);
    }
}

typedef double vd __attribute__((vector_size(4 * FS_LANES), may_alias));
typedef uint64_t vq __attribute__((vector_size(4 * FS_LANES)));
enum { DOUBLE_VECTORS = 2 * TILE_VECTORS };

/* e^x for x <= 0, by Taylor's series around the nearest power of two. */
FS_INLINE vd vd_exp(vd x) {
    const double rounder = 0x1.8p52 + 1023;
    vq in_range = (vq)(x > -700.0);
    x = (vd)((vq)x & in_range);
    vd rounded = x * FS_LOG2E + rounder, rest = x - (rounded - rounder) * FS_LN2, sum = {0};
    double term = 1.0 / 479001600;
    FS_UNROLL for (int power = 12; power >= 0; power--) sum = sum * rest + term, term *= power;
    return sum * (vd)((vq)rounded << 52 & in_range);
}

void pack_precisely(const fs_svm_kernel *kernel, fs_svm_rows rows, int row, double *tile, int lane) {
    int dimensions = kernel->dimensions;
    if (lane == 0) memset(tile, 0, sizeof *tile * TILE * dimensions);
    for (int k = 0; k < dimensions; k++) tile[k * TILE + lane] = coordinate(rows, (size_t)row * dimensions + k);
}

void kernel_precisely(const fs_svm_kernel *kernel, fs_svm_rows rows, int row, const double *tile, double out[TILE]) {
    vd sums[DOUBLE_VECTORS] = {0};
    for (int k = 0; k < kernel->dimensions; k++) {
        double x = coordinate(rows, (size_t)row * kernel->dimensions + k);
        FS_UNROLL for (int v = 0; v < DOUBLE_VECTORS; v++) {
            vd difference = ((const vd *)tile)[k * DOUBLE_VECTORS + v] - x;
            sums[v] += difference * difference;
        }
    }
    FS_UNROLL for (int v = 0; v < DOUBLE_VECTORS; v++) sums[v] = vd_exp(-kernel->gamma * sums[v]);
    memcpy(out, sums, sizeof sums);
}
