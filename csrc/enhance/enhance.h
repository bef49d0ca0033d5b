/* Turns mel powers into word features that ignore level and steady noise. Each step depends on a span of frames. */
#ifndef FS_ENHANCE_H
#define FS_ENHANCE_H

#include <stddef.h>
#include <stdint.h>

/* Frames [start, stop) give the noise, level and mean; frames [first, last) among them are written. */
typedef struct {
    int64_t start, stop, first, last;
} fs_span;

typedef struct {
    int bands;
    int rank, updates;       /* with rank 0 there is no NMF */
    const float *bases;      /* rank x bands of magnitudes; each row sums to 1 */
    float noise_scale;       /* on the noise's magnitudes */
    float least_gain, floor; /* of magnitudes; of powers, relative to the loudest frame */
    int statics;
    const float *mixing;     /* statics x (bands + rank), on the logarithms of powers and activations */
    float mean_share;        /* how much of the span's mean is removed */
    int filters, reach;
    const float *taps;       /* filters x (2 * reach + 1), along time */
    int outputs;
    const float *projection; /* outputs x (filters * statics); if NULL, those values are the outputs */
} fs_enhancer;

typedef struct {
    float *features;  /* written frames x outputs, the spans end to end */
    float *levels;    /* written frames: each one's power over that of its span's loudest */
    float *contrasts; /* spans: how far each rises over its noise, in mean log power */
} fs_description;

typedef struct {
    size_t (*workspace_bytes)(const fs_enhancer *, ptrdiff_t longest_span);
    /* `powers` has rows of `stride` mel powers, of which the first `bands` are used. */
    void (*describe)(const fs_enhancer *, const float *powers, ptrdiff_t stride, const fs_span *, ptrdiff_t spans,
                     fs_description, void *workspace);
} fs_enhance_kernels;

#endif
