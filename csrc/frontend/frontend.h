/* Samples to features in one pass: filter, frame, window, FFT, mel bands, cepstra or NMF activations, deltas.
 * A frame depends only on the samples around it, so any range of frames can be computed alone, with the same bits. */
#ifndef FS_FRONTEND_H
#define FS_FRONTEND_H

#include "nmf/nmf.h"

typedef enum { FS_HAMMING, FS_HANN, FS_POVEY, FS_RECTANGULAR } fs_window;

/* Whole frames only; zeros after the end to fill the last frame; or frame t centred on sample t * frame_shift. */
typedef enum { FS_SNIP, FS_PAD, FS_CENTER } fs_edges;

/* Triangles between points on HTK's mel scale that are straight in hertz, straight in mels, or straight between the
 * bins below the points; or triangles of equal area on Slaney's scale. */
typedef enum { FS_HTK_FILTERS, FS_KALDI_FILTERS, FS_ROUNDED_FILTERS, FS_SLANEY_FILTERS } fs_filters;

/* An extra first value: the sum of the squared samples before filter and window, or the sum of the spectrum. */
typedef enum { FS_NO_ENERGY, FS_RAW_ENERGY, FS_SPECTRUM_ENERGY } fs_energy;

typedef enum { FS_BANDS, FS_CEPSTRA, FS_ACTIVATIONS } fs_features;

/* Zero turns off whatever is optional. The caller keeps the values in range. */
typedef struct {
    double sample_rate;            /* 0 for a plan that is given only bands */
    int frame_length, frame_shift; /* samples */
    int fft_size;                  /* made of 2, 3 and 5; a longer frame is cropped to it */
    fs_edges edges;
    double gain, preemphasis, low_pass_hz;
    bool remove_dc;
    fs_window window;
    bool magnitude; /* in place of power */

    int bands;
    double low_hz, high_hz;
    fs_filters filters;
    int warp_count; /* each warp gives its own features, from the same spectra */
    const double *warps;
    fs_energy energy;

    fs_features features;
    bool log, decibels;
    double floor; /* the least argument of a logarithm; for activations, also added to the bands */

    int first_cepstrum, cepstra; /* the energy takes the place of cepstrum 0 */
    double lifter;
    int lifter_offset; /* added to a cepstrum's number in the lifter */

    bool square_root; /* of the bands, before they are factored */
    int rank, iterations;
    fs_nmf_solver solver;
    const float *components; /* (rank, bands) */

    int delta_order, delta_window;
} fs_frontend_settings;

typedef struct fs_frontend_plan fs_frontend_plan;

/* Audio or, with `bands`, the rows that FS_BANDS gives without a logarithm. */
typedef struct {
    fs_array values;
    bool bands;
    int64_t origin; /* of audio: which sample of the recording is row 0 */
    int64_t frames; /* of the recording; deltas repeat the last one */
} fs_frontend_input;

typedef struct {
    const float *taps; /* (phases, length): the filter at even steps from one input sample to the next */
    int64_t phases, length, from_rate, to_rate;
} fs_polyphase;

typedef struct {
    size_t (*plan_bytes)(const fs_frontend_settings *settings);
    /* The plan keeps no pointer into the settings. NULL if a filter falls between two bins. */
    const fs_frontend_plan *(*plan)(const fs_frontend_settings *settings, void *memory);
    int (*width)(const fs_frontend_plan *plan);
    /* The first sample of frame 0; negative with FS_CENTER. */
    int (*offset)(const fs_frontend_plan *plan);
    int64_t (*count_frames)(const fs_frontend_plan *plan, int64_t samples);

    /* For a recording that goes on: the frames that no later sample can change, and the first sample that a frame
     * depends on. Run them with `frames` at INT64_MAX. */
    int64_t (*count_ready)(const fs_frontend_plan *plan, int64_t samples);
    int64_t (*first_needed)(const fs_frontend_plan *plan, int64_t frame);
    /* Converts audio as `run` does. False if a sample is NaN or beyond 2^31. */
    bool (*to_floats)(fs_array audio, float *samples);

    size_t (*work_bytes)(const fs_frontend_plan *plan, int64_t count);
    /* Writes frames [first, first + count) as rows; each warp's start `warp_step` floats after the one before.
     * False if the input is not finite, or is so large that its powers are not. */
    bool (*run)(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first, int64_t count, float *out,
                size_t warp_step, void *work);

    /* Output i filters the samples from (rest + i * from_rate) / to_rate on. `rest` is under to_rate. */
    void (*resample)(const fs_polyphase *filter, const float *samples, int64_t rest, int64_t count, float *out);
} fs_frontend_kernels;

#endif
