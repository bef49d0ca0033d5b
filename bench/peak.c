/* Prints the most floating-point operations a second that one core reaches, in float32 multiply-adds. */
#include <stdio.h>
#include <time.h>

#include "simd.h"

enum { CHAINS = 12, STEPS = 20000000 };

int main(int argc, char **argv) {
    (void)argv;
    double best = 0;
    vf sums[CHAINS], factor = vf_splat(0.5f * (float)argc), term = vf_splat((float)argc);
    for (int chain = 0; chain < CHAINS; chain++) sums[chain] = vf_splat((float)chain);
    for (int round = 0; round < 5; round++) {
        clock_t start = clock();
        for (int step = 0; step < STEPS; step++) {
            FS_UNROLL for (int chain = 0; chain < CHAINS; chain++) sums[chain] = sums[chain] * factor + term;
        }
        double rate = 2.0 * FS_LANES * CHAINS * STEPS * CLOCKS_PER_SEC / (double)(clock() - start);
        if (rate > best) best = rate;
    }
    FS_UNROLL for (int chain = 1; chain < CHAINS; chain++) sums[0] += sums[chain];
    printf("%.0f\n", best);
    return vf_sum(sums[0]) < 0;
}
