/* Shared by the Gaussian kernels: the plan, and a tile of frames that stays in cache while all components meet it. */
#ifndef FS_GAUSSIAN_TILE_H
#define FS_GAUSSIAN_TILE_H

#include "arena.h"
#include "gaussian/gaussian.h"
#include "simd.h"

enum {
    TILE_FRAMES = 64, /* one bit each in a uint64_t */
    TILE_VECTORS = TILE_FRAMES / FS_LANES,
    FULL_OUTPUTS = 3, /* whitened dimensions computed together */
    FULL_ROWS = 4,    /* rows of a covariance summed together */
};

/* Scores inside a tile are base-2 logarithms: a constant less the sum of squares of the whitened frame. */
struct fs_gaussian_plan {
    int n_dims, n_pdfs, largest_pdf;
    int width; /* n_dims, padded to whole vectors */
    bool full;
    size_t packed_size; /* floats for each component */
    int32_t *offsets;
    double *centre;   /* width: taken from every frame before float32 arithmetic; float32 holds it exactly */
    float *centre32;  /* width */
    float *constants; /* components */
    float *means;     /* components x width, centred */
    /* Diagonal: (scale, bias) for each dimension. Full: for each FULL_OUTPUTS columns of U, their biases, then their
     * rows down to the diagonal. */
    float *packed;
};

typedef union {
    vf vectors[TILE_VECTORS];
    float frames[TILE_FRAMES];
} tile_line;

typedef struct {
    int n_frames, n_vectors;
    float *rows;                  /* TILE_FRAMES x width, centred */
    tile_line *columns;           /* width: the same, with a frame in each lane */
    tile_line *components;        /* largest_pdf */
    float *deviations, *weighted; /* TILE_FRAMES x width, for full statistics */
    vf *moments;   /* components x moment_rows x width: the latest tiles' first moments, then their second */
    bool *pending; /* components: whether `moments` holds any */
} tile;

static inline size_t moment_rows(const fs_gaussian_plan *plan) {
    return 1 + (plan->full ? fs_round_up((size_t)plan->n_dims, FULL_ROWS) : 1);
}

static inline tile lay_out_tile(const fs_gaussian_plan *plan, fs_arena *arena) {
    tile t = {0};
    t.rows = FS_TAKE(arena, float, TILE_FRAMES * (size_t)plan->width);
    t.columns = FS_TAKE(arena, tile_line, plan->width);
    t.components = FS_TAKE(arena, tile_line, plan->largest_pdf);
    t.deviations = FS_TAKE(arena, float, TILE_FRAMES * (size_t)plan->width * plan->full);
    t.weighted = FS_TAKE(arena, float, TILE_FRAMES * (size_t)plan->width * plan->full);
    size_t n_components = (size_t)plan->offsets[plan->n_pdfs];
    t.pending = FS_TAKE(arena, bool, n_components);
    t.moments = FS_TAKE(arena, vf, n_components * moment_rows(plan) * (size_t)(plan->width / FS_LANES));
    return t;
}

#define plan_bytes FS_TARGETED(fs_gaussian_plan_bytes)
#define build_plan FS_TARGETED(fs_gaussian_build_plan)
#define load_tile FS_TARGETED(fs_gaussian_load_tile)
#define score_pdf FS_TARGETED(fs_gaussian_score_pdf)
#define score_frames FS_TARGETED(fs_gaussian_score_frames)
#define classify_frames FS_TARGETED(fs_gaussian_classify_frames)
#define accumulate_frames FS_TARGETED(fs_gaussian_accumulate_frames)
#define seed_next_centre FS_TARGETED(fs_gaussian_seed_next_centre)
#define whitening_bytes FS_TARGETED(fs_gaussian_whitening_bytes)
#define whiten FS_TARGETED(fs_gaussian_whiten)

size_t whitening_bytes(int n_dims);
bool whiten(const double *covariance, int n_dims, double *whitener, void *workspace);

size_t plan_bytes(const fs_mixtures *mixtures);
const fs_gaussian_plan *build_plan(const fs_mixtures *mixtures, void *memory);

/* Fills the tile from frame `start` on. False if a value is not finite. */
bool load_tile(const fs_gaussian_plan *plan, const fs_frames *frames, ptrdiff_t start, tile *t);

/* For the vectors from `first` up to `last`, gives the pdf's natural log-likelihoods. Leaves in t->components the
 * components' likelihoods over a common factor, and their sum in `totals`. */
void score_pdf(const fs_gaussian_plan *plan, tile *t, int pdf, int first, int last, tile_line *scores,
               tile_line *totals);

bool score_frames(const fs_gaussian_plan *plan, const fs_frames *frames, float *scores, void *workspace);
bool classify_frames(const fs_gaussian_plan *plan, const fs_frames *frames, float *posteriors, int32_t *best,
                     void *workspace);
bool accumulate_frames(const fs_gaussian_plan *plan, const fs_frames *frames, const fs_membership *membership,
                       fs_mixture_stats *stats, void *workspace);
ptrdiff_t seed_next_centre(const float *columns, int n_dims, ptrdiff_t count, const double *uniforms, float *closest,
                           float *scratch);

#endif
