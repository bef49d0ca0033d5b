/* What the front end works out once from its settings, and the steps that use it. */
#ifndef FS_FRONTEND_PLAN_H
#define FS_FRONTEND_PLAN_H

#include "frontend/fft.h"
#include "frontend/frontend.h"
#include "nmf/basis.h"

/* Between two neighbouring corners, one triangle rises while the one before it falls. */
typedef struct {
    float rising, falling;
} fs_slopes;

typedef struct {
    int *corners;      /* (bands + 2) the first bin at or above each corner */
    fs_slopes *slopes; /* (bins) */
} fs_filter_bank;

struct fs_frontend_plan {
    fs_frontend_settings settings;
    int length; /* samples of a frame that reach the FFT */
    int offset;
    int before, after; /* samples that the filter reads on either side of the one that it gives */
    float *taps;       /* (before + 1 + after) low-pass and pre-emphasis in one, for the earliest sample first */
    float dc_gain;
    float *window; /* (length, padded) times the gain */
    fs_fft fft;
    fs_filter_bank *banks; /* (warp_count) */
    int energies;          /* 1 if a line of energy comes before the bands */
    int statics;           /* values in a frame before its deltas */
    int halo;              /* frames that the deltas read on either side */
    fs_packed cosines;
    fs_nmf_basis basis;
};

#define fs_plan_bytes FS_TARGETED(fs_plan_bytes)
#define fs_build_plan FS_TARGETED(fs_build_plan)
#define fs_to_floats FS_TARGETED(fs_to_floats)
#define fs_resample FS_TARGETED(fs_resample)
#define fs_take_tile FS_TARGETED(fs_take_tile)
#define fs_measure_bands FS_TARGETED(fs_measure_bands)

size_t fs_plan_bytes(const fs_frontend_settings *settings);
const fs_frontend_plan *fs_build_plan(const fs_frontend_settings *settings, void *memory);

void fs_resample(const fs_polyphase *filter, const float *samples, int64_t rest, int64_t count, float *out);

/* Room for FS_LANES frames on their way to bands. Steps that follow each other share memory, to stay in cache. */
typedef struct {
    vf *frames;
    float *raw, *filtered;
    vf *power;
} fs_tile;

fs_tile fs_take_tile(fs_arena *arena, const fs_frontend_plan *plan);
bool fs_to_floats(fs_array audio, float *samples);

/* Fills one half of each warp's panel with the energy and bands of `count` frames, at most FS_LANES, from `first`.
 * The other lanes hold finite values if these do. */
void fs_measure_bands(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first, int count,
                      const fs_tile *tile, fs_line *panels, int half);

#endif
