/* Greedy k-means++ (Arthur and Vassilvitskii, 2007). */
#include "gaussian/tile.h"

enum { STRIDE = FS_SEED_PADDING };

static float sum_of_stride(const float *values) {
    vf sum = vf_load(values);
    for (int i = FS_LANES; i < STRIDE; i += FS_LANES) sum += vf_load(values + i);
    return vf_sum(sum);
}

/* Draws points with chances in proportion to `closest`; point 0 if all are 0. */
static void draw(const float *closest, ptrdiff_t count, const double *uniforms, ptrdiff_t *drawn, float *sums) {
    double total = 0;
    for (ptrdiff_t i = 0; i < count; i += STRIDE) total += sums[i / STRIDE] = sum_of_stride(closest + i);
    for (int trial = 0; trial < FS_SEED_TRIALS; trial++) {
        double left = uniforms[trial] * total;
        ptrdiff_t i = 0;
        for (; i + STRIDE < count && left >= sums[i / STRIDE]; i += STRIDE) left -= sums[i / STRIDE];
        drawn[trial] = 0;
        for (ptrdiff_t end = i + STRIDE; i < end && left >= 0; i++) {
            if (closest[i] > 0) drawn[trial] = i;
            left -= closest[i];
        }
    }
}

ptrdiff_t seed_next_centre(const float *columns, int n_dims, ptrdiff_t count, const double *uniforms, float *closest,
                           float *scratch) {
    ptrdiff_t drawn[FS_SEED_TRIALS];
    draw(closest, count, uniforms, drawn, scratch);
    vf potentials[FS_SEED_TRIALS] = {0};
    for (ptrdiff_t i = 0; i < count; i += FS_LANES) {
        vf distances[FS_SEED_TRIALS] = {0};
        for (const float *column = columns; column < columns + n_dims * count; column += count) {
            vf x = vf_load(column + i);
            FS_UNROLL for (int trial = 0; trial < FS_SEED_TRIALS; trial++) {
                vf difference = x - column[drawn[trial]];
                distances[trial] += difference * difference;
            }
        }
        FS_UNROLL for (int trial = 0; trial < FS_SEED_TRIALS; trial++) {
            vf lowered = vf_min(distances[trial], vf_load(closest + i));
            vf_store(scratch + trial * count + i, lowered);
            potentials[trial] += lowered;
        }
    }
    int best = 0;
    for (int trial = 1; trial < FS_SEED_TRIALS; trial++)
        if (vf_sum(potentials[trial]) < vf_sum(potentials[best])) best = trial;
    memcpy(closest, scratch + best * count, sizeof(float) * (size_t)count);
    return drawn[best];
}
