/* A basis prepared for updating one panel of activations. The fit, the transform and the front end all use it. */
#ifndef FS_NMF_BASIS_H
#define FS_NMF_BASIS_H

#include "nmf/panel.h"

/* Added to every divisor. The data is at most 1, so it is far below anything that matters and nothing overflows. */
#define FS_NMF_TINY 1e-20f

/* The products of the components with each other, which the Euclidean solvers work from. */
typedef struct {
    fs_packed products; /* (rank, rank); for descent, each row times its step */
    float *steps;       /* (rank) -1 over the diagonal */
} fs_gram;

struct fs_nmf_basis {
    fs_nmf_shape shape;
    float scale;         /* what the components were multiplied by */
    fs_line *panels;     /* the components, with a band in each lane */
    float *by_band;      /* (bands, rank) the same */
    fs_packed synthesis; /* (bands, rank) */
    fs_packed analysis;  /* (rank, bands); for the divergence, each row sums to 1 */
    float *flat_ratios;  /* (bands) 1 over what flat activations give */
    fs_gram gram;
    double *sums;   /* (rank, padded rank) for building the above */
    float *scratch; /* (rank, rank) too */
};

#define fs_take_basis FS_TARGETED(fs_take_basis)
#define fs_take_gram FS_TARGETED(fs_take_gram)
#define fs_set_basis FS_TARGETED(fs_set_basis)
#define fs_refresh_basis FS_TARGETED(fs_refresh_basis)
#define fs_set_gram FS_TARGETED(fs_set_gram)
#define fs_add_products FS_TARGETED(fs_add_products)
#define fs_ratios FS_TARGETED(fs_ratios)
#define fs_euclidean_step FS_TARGETED(fs_euclidean_step)
#define fs_improve FS_TARGETED(fs_improve)
#define fs_settle FS_TARGETED(fs_settle)

/* Lines from one panel to the next in a run of them. An odd count keeps them in different cache sets. */
FS_INLINE size_t fs_panel_step(int lines) { return (size_t)lines | 1; }
FS_INLINE int64_t fs_count_panels(int64_t rows) { return (rows + FS_PANEL - 1) / FS_PANEL; }
FS_INLINE size_t fs_padded_rank(int rank) { return fs_round_up(rank, 4); }
FS_INLINE size_t fs_spare_lines(fs_nmf_shape shape) { return shape.bands + 3 * (size_t)shape.rank; }

fs_nmf_basis fs_take_basis(fs_arena *arena, fs_nmf_shape shape);
fs_gram fs_take_gram(fs_arena *arena, int rank);

/* `components` is (rank, bands). With `normalise`, as fs_activations needs, the largest is brought to 1. */
void fs_set_basis(fs_nmf_basis *basis, const float *components, bool normalise);

/* Derives everything else from basis->panels. */
void fs_refresh_basis(fs_nmf_basis *basis);

/* From the lower triangle of `sums`, (rank, padded rank). `scratch` holds rank x rank floats. */
void fs_set_gram(fs_gram *gram, fs_nmf_solver solver, const double *sums, float *scratch);

/* sums[i][k] += the sum, over all frames of a run of panels, of left[i] right[k]. `sums` is (lines, padded rank).
 * If `left` is `right`, only the lower triangle is complete. */
void fs_add_products(const fs_line *left, int lines, const fs_line *right, int rank, int64_t panels, double *sums);

/* ratios = data / (basis x activations) */
void fs_ratios(const fs_packed *synthesis, const fs_line *data, const fs_line *activations, fs_line *ratios);

/* One update of `factor`, given the other factor's products with itself and with the data. `spare` is rank lines. */
void fs_euclidean_step(const fs_gram *gram, fs_nmf_solver solver, const fs_line *projected, fs_line *factor,
                       fs_line *spare);

/* Updates the activations of data that is at most 1. */
void fs_improve(const fs_nmf_basis *basis, const fs_line *data, fs_line *activations, int iterations, fs_line *spare);

/* The activations after at least one update from a flat start; see `transform` in nmf.h. Overwrites `data`. */
void fs_settle(const fs_nmf_basis *basis, fs_line *data, fs_line *activations, int iterations, float tolerance,
               fs_line *spare);

FS_INLINE void fs_activations(const fs_nmf_basis *basis, fs_line *data, fs_line *out, int iterations, fs_line *spare) {
    fs_settle(basis, data, out, iterations, 0, spare);
}

#endif
