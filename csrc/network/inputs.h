/* From log spectra to the network's input. */
#ifndef FS_NETWORK_INPUTS_H
#define FS_NETWORK_INPUTS_H

#include <math.h>

#include "network/network.h"

enum { BANDS = FS_NETWORK_BANDS, GROUP = 3, GROUPS = BANDS / GROUP };

static void crop(const float *table, fs_network_crop crop, float *restrict out) {
    int lefts[BANDS];
    float shares[BANDS], spectrum[BANDS];
    for (int band = 0; band < BANDS; band++) {
        lefts[band] = (int)crop.sources[band];
        shares[band] = crop.sources[band] - (float)lefts[band];
    }
    for (int row = 0; row < crop.rows; row++, out += BANDS) {
        double position = crop.first_row + row * crop.row_step;
        const float *above = table + (ptrdiff_t)position * BANDS, *below = above + BANDS;
        float down = (float)(position - (double)(ptrdiff_t)position);
        const float *flutter = crop.flutter + (((ptrdiff_t)crop.first_row + row) % crop.flutter_rows) * BANDS;
        for (int band = 0; band < BANDS; band++) spectrum[band] = above[band] + down * (below[band] - above[band]);
        for (int band = 0; band < BANDS; band++) {
            float left = spectrum[lefts[band]], value = left + shares[band] * (spectrum[lefts[band] + 1] - left);
            float noise = crop.floors[band] + flutter[band];
            out[band] = (value > noise ? value : noise) + crop.offsets[band];
        }
    }
}

/* The sum of the two spectra `lag` frames later, less that of the two `lag` frames earlier. */
static inline void difference(const float *spectra, int frames, int frame, int lag, float *out) {
    const float *before = spectra + (size_t)(frame < lag ? 0 : frame - lag) * 2 * BANDS;
    const float *after = spectra + (size_t)(frame + lag < frames ? frame + lag : frames - 1) * 2 * BANDS;
    for (int at = 0; at < BANDS; at++) out[at] = (after[at] + after[BANDS + at]) - (before[at] + before[BANDS + at]);
}

/* The factors bring each kind of input to about unit size. */
static void describe(const float *spectra, int frames, float *restrict out) {
    for (int frame = 0; frame < frames; frame++, out += FS_NETWORK_INPUTS) {
        float near[BANDS], far[BANDS], *changes = out + 2 * BANDS;
        difference(spectra, frames, frame, 1, near);
        difference(spectra, frames, frame, 2, far);
        for (int at = 0; at < 2 * BANDS; at++) out[at] = 0.25f * spectra[(size_t)frame * 2 * BANDS + at];
        for (int group = 0; group < GROUPS; group++) {
            float quick = 0, slow = 0, slope = 0;
            for (int band = group * GROUP; band < (group + 1) * GROUP; band++) {
                quick += fabsf(near[band]);
                slow += fabsf(near[band] + far[band]);
                slope += near[band] + far[band];
            }
            changes[group] = 0.2f * quick - 0.75f;
            changes[GROUPS + group] = 0.1f * slow - 0.75f;
            changes[2 * GROUPS + group] = 0.07f * slope;
        }
    }
}

#endif
