/* Packs mixtures in the order that the scorer reads them. */
#include <math.h>

#include "gaussian/tile.h"
#include "simd_math.h"

#define LOG2_TWO_PI 2.6514961294723187
#define SQUARES_TO_LOG2 0.8493218002880191 /* sqrt(log2(e) / 2) */

static int at_most(int value, int limit) { return value < limit ? value : limit; }

static size_t packed_size(const fs_mixtures *mixtures) {
    if (!mixtures->full) return 2 * (size_t)mixtures->n_dims;
    size_t size = 0;
    for (int column = 0; column < mixtures->n_dims; column += FULL_OUTPUTS)
        size += FULL_OUTPUTS * (size_t)(1 + at_most(column + FULL_OUTPUTS, mixtures->n_dims));
    return size;
}

static fs_gaussian_plan lay_out_plan(const fs_mixtures *mixtures, fs_arena *arena) {
    size_t n_components = (size_t)mixtures->offsets[mixtures->n_pdfs];
    fs_gaussian_plan plan = {.n_dims = mixtures->n_dims, .n_pdfs = mixtures->n_pdfs, .full = mixtures->full};
    plan.width = (int)fs_round_up((size_t)plan.n_dims, FS_LANES);
    plan.packed_size = packed_size(mixtures);
    plan.offsets = FS_TAKE(arena, int32_t, plan.n_pdfs + 1);
    plan.centre = FS_TAKE(arena, double, plan.width);
    plan.centre32 = FS_TAKE(arena, float, plan.width);
    plan.constants = FS_TAKE(arena, float, n_components);
    plan.means = FS_TAKE(arena, float, n_components * plan.width);
    plan.packed = FS_TAKE(arena, float, n_components * plan.packed_size);
    return plan;
}

size_t plan_bytes(const fs_mixtures *mixtures) {
    fs_arena arena = fs_arena_on(NULL);
    FS_TAKE(&arena, fs_gaussian_plan, 1);
    lay_out_plan(mixtures, &arena);
    return fs_arena_bytes(&arena);
}

/* Narrow components lose most to rounding, so the centre is their means' average weighted by precision. */
static void place_centre(const fs_mixtures *mixtures, fs_gaussian_plan *plan) {
    size_t n_dims = (size_t)plan->n_dims, n_components = (size_t)mixtures->offsets[plan->n_pdfs];
    for (size_t dim = 0; dim < (size_t)plan->width; dim++) {
        double sum = 0, total = 0;
        for (size_t k = 0; dim < n_dims && k < n_components; k++) {
            double whitener = mixtures->whiteners[plan->full ? (k * n_dims + dim) * n_dims + dim : k * n_dims + dim];
            sum += mixtures->weights[k] * whitener * mixtures->means[k * n_dims + dim];
            total += mixtures->weights[k] * whitener;
        }
        plan->centre[dim] = plan->centre32[dim] = total > 0 ? (float)(sum / total) : 0;
    }
}

static void pack_diagonal(int n_dims, const float *mean, const double *whitener, float *packed) {
    for (int dim = 0; dim < n_dims; dim++) {
        packed[2 * dim] = (float)(whitener[dim] * SQUARES_TO_LOG2);
        packed[2 * dim + 1] = -packed[2 * dim] * mean[dim];
    }
}

static void pack_full(int n_dims, const float *mean, const double *whitener, float *packed) {
    for (int first = 0; first < n_dims; first += FULL_OUTPUTS) {
        int n_rows = at_most(first + FULL_OUTPUTS, n_dims);
        for (int output = 0; output < FULL_OUTPUTS; output++) {
            int column = first + output;
            double bias = 0;
            for (int row = 0; row < n_rows; row++) {
                bool inside = column < n_dims && row <= column;
                float entry = inside ? (float)(whitener[(size_t)row * n_dims + column] * SQUARES_TO_LOG2) : 0;
                packed[(1 + row) * FULL_OUTPUTS + output] = entry;
                bias -= (double)entry * mean[row];
            }
            packed[output] = (float)bias;
        }
        packed += (1 + n_rows) * FULL_OUTPUTS;
    }
}

/* One logarithm for a run of factors, taken before their product can leave the range of a double. */
static double log2_product(const double *factors, int count, size_t step) {
    double total = 0, product = 1;
    for (int i = 0; i < count; i++) {
        product *= factors[i * step];
        if (product > 1e100 || product < 1e-100) total += log2(product), product = 1;
    }
    return total + log2(product);
}

const fs_gaussian_plan *build_plan(const fs_mixtures *mixtures, void *memory) {
    fs_arena arena = fs_arena_on(memory);
    fs_gaussian_plan *plan = FS_TAKE(&arena, fs_gaussian_plan, 1);
    *plan = lay_out_plan(mixtures, &arena);
    int n_dims = plan->n_dims;
    memcpy(plan->offsets, mixtures->offsets, sizeof(int32_t) * (size_t)(plan->n_pdfs + 1));
    for (int pdf = 0; pdf < plan->n_pdfs; pdf++) {
        int size = plan->offsets[pdf + 1] - plan->offsets[pdf];
        if (size > plan->largest_pdf) plan->largest_pdf = size;
    }
    place_centre(mixtures, plan);
    for (size_t k = 0; k < (size_t)plan->offsets[plan->n_pdfs]; k++) {
        float *mean = plan->means + k * plan->width;
        for (int dim = 0; dim < plan->width; dim++)
            mean[dim] = dim < n_dims ? (float)(mixtures->means[k * n_dims + dim] - plan->centre[dim]) : 0;
        const double *whitener = mixtures->whiteners + k * n_dims * (plan->full ? n_dims : 1);
        (plan->full ? pack_full : pack_diagonal)(n_dims, mean, whitener, plan->packed + k * plan->packed_size);
        double log2_volume = log2_product(whitener, n_dims, plan->full ? (size_t)n_dims + 1 : 1);
        plan->constants[k] = (float)(log2(mixtures->weights[k]) + log2_volume - 0.5 * n_dims * LOG2_TWO_PI);
    }
    return plan;
}
