#include "svm/kernel.h"

#include <math.h>

typedef enum { LINEAR, RBF_BY_PRODUCTS, RBF_BY_DIFFERENCES } kernel_form;
enum { PIECE = 128 }; /* columns that are packed at a time */

/* to[0..count) = a row's values from column `first` on, centred and scaled. */
FS_INLINE void convert_row(const fs_svm_kernel *kernel, fs_svm_rows rows, int row, int first, int count, double scale,
                           float *restrict to) {
    static const double origin[PIECE];
    const double *centre = kernel->centre ? kernel->centre + first : origin;
    size_t at = (size_t)row * kernel->dimensions + first;
    if (rows.is_double)
        for (int k = 0; k < count; k++) to[k] = (float)((((const double *)rows.data)[at + k] - centre[k]) * scale);
    else
        for (int k = 0; k < count; k++) to[k] = (float)((((const float *)rows.data)[at + k] - centre[k]) * scale);
}

int pack_tile(const fs_svm_kernel *kernel, fs_svm_rows rows, const int32_t *chosen, int count, float *tile) {
    /* Far enough for any RBF value to be zero, and small enough to square. */
    const vf limit = vf_splat(1e15f);
    double scale = kernel->linear ? 1 : sqrt(2 * FS_LOG2E * kernel->gamma);
    int dimensions = kernel->dimensions;
    vf poison = {0};
    if (count < TILE) memset(tile, 0, packed_floats(1, dimensions) * sizeof *tile);
    for (int v = 0; v * FS_LANES < count; v++) {
        vf *to = (vf *)tile + v, norm = {0};
        for (int first = 0; first < dimensions; first += PIECE) {
            float piece[FS_LANES][PIECE];
            int width = smaller(PIECE, dimensions - first), lanes = smaller(FS_LANES, count - v * FS_LANES);
            if (lanes < FS_LANES) memset(piece, 0, sizeof piece);
            for (int lane = 0; lane < lanes; lane++)
                convert_row(kernel, rows, chosen[v * FS_LANES + lane], first, width, scale, piece[lane]);
            for (int k = 0; k < width; k += 4) {
                vf columns[4];
                vf_load_columns4(&piece[0][k], PIECE, columns);
                FS_UNROLL for (int c = 0; c < 4; c++) {
                    if (k + c >= width) break;
                    vf x = to[(first + k + c) * TILE_VECTORS] = vf_max(vf_min(columns[c], limit), -limit);
                    poison = (vf)((vi)poison | (vi)(columns[c] * 0));
                    norm += x * x;
                }
            }
        }
        to[dimensions * TILE_VECTORS] = -0.5f * norm;
    }
    return vi_bits(poison != 0) != 0;
}

FS_INLINE void meet_tile(kernel_form form, int count, int dimensions, const float *points, const float *tile,
                         float *const out[], size_t at) {
    const vf *columns = (const vf *)tile;
    vf sums[GROUP][TILE_VECTORS];
    FS_UNROLL for (int r = 0; r < count; r++) EACH_VECTOR(v) {
        sums[r][v] = (vf){0};
        if (form == RBF_BY_PRODUCTS)
            sums[r][v] = columns[dimensions * TILE_VECTORS + v] + points[dimensions * TILE + r];
    }
    for (ptrdiff_t k = 0; k < dimensions; k++) {
        FS_UNROLL for (int r = 0; r < count; r++) {
            vf x = vf_splat(points[k * TILE + r]);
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

FS_INLINE void meet_tile_in_form(const fs_svm_kernel *kernel, int count, const float *points, const float *tile,
                                 float *const out[], size_t at) {
    /* Differences need more registers than a whole group leaves. */
    int part = smaller(count, FS_REGISTERS / 8), dimensions = kernel->dimensions;
    if (kernel->linear) meet_tile(LINEAR, count, dimensions, points, tile, out, at);
    else if (!kernel->spread_out) meet_tile(RBF_BY_PRODUCTS, count, dimensions, points, tile, out, at);
    else for (int r = 0; r < count; r += part)
        meet_tile(RBF_BY_DIFFERENCES, part, dimensions, points + r, tile, out + r, at);
}

void kernel_rows(const fs_svm_kernel *kernel, const float *tile, int count, const float *tiles, int start, int stop,
                 float *const out[]) {
    for (int at = start / TILE * TILE; at < stop; at += TILE) {
        const float *columns = tiles + (size_t)at * (kernel->dimensions + 1);
        int r = 0;
        for (; r + GROUP <= count; r += GROUP) meet_tile_in_form(kernel, GROUP, tile + r, columns, out + r, at);
        for (; r < count; r++) meet_tile_in_form(kernel, 1, tile + r, columns, out + r, at);
    }
}

void kernel_block(const fs_svm_kernel *kernel, const float *tiles, int count, const float *tile, float *out) {
    float *rows[GROUP] = {out, out + TILE, out + 2 * TILE, out + 3 * TILE};
    for (int p = 0; p < count; p += GROUP)
        meet_tile_in_form(kernel, GROUP, tiles + packed_at(p, kernel->dimensions), tile, rows, (size_t)p * TILE);
}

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

void pack_precisely(const fs_svm_kernel *kernel, fs_svm_rows rows, const int32_t *chosen, int count, double *tile) {
    for (int lane = 0; lane < TILE; lane++) {
        size_t at = (size_t)chosen[smaller(lane, count - 1)] * kernel->dimensions;
        for (int k = 0; k < kernel->dimensions; k++)
            tile[k * TILE + lane] = coordinate(rows, at + k) - kernel->centre[k];
    }
}

void kernel_precisely(const fs_svm_kernel *kernel, fs_svm_rows rows, int row, const double *tile, double out[TILE]) {
    vd sums[DOUBLE_VECTORS] = {0};
    for (int k = 0; k < kernel->dimensions; k++) {
        double x = coordinate(rows, (size_t)row * kernel->dimensions + k) - kernel->centre[k];
        const vd *z = (const vd *)tile + k * DOUBLE_VECTORS;
        if (kernel->linear) FS_UNROLL for (int v = 0; v < DOUBLE_VECTORS; v++) sums[v] += z[v] * x;
        else FS_UNROLL for (int v = 0; v < DOUBLE_VECTORS; v++) sums[v] += (z[v] - x) * (z[v] - x);
    }
    if (!kernel->linear) FS_UNROLL for (int v = 0; v < DOUBLE_VECTORS; v++) sums[v] = vd_exp(-kernel->gamma * sums[v]);
    memcpy(out, sums, sizeof sums);
}
