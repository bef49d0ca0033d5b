/* Non-negative matrix factorisation: data (frames, bands) = activations (frames, rank) x basis (rank, bands). */
#ifndef FS_NMF_H
#define FS_NMF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { FS_FLOAT32, FS_FLOAT64, FS_INT16 } fs_number;

/* The caller's numbers, at any alignment. Steps are in bytes. Only audio, which has one column, may be FS_INT16. */
typedef struct {
    const void *data;
    fs_number type;
    int64_t rows;
    ptrdiff_t row_step, column_step;
} fs_array;

typedef enum { FS_KL_UPDATES, FS_EUCLIDEAN_UPDATES, FS_EUCLIDEAN_DESCENT } fs_nmf_solver;

typedef struct {
    int rank, bands;
    fs_nmf_solver solver;
} fs_nmf_shape;

typedef struct fs_nmf_basis fs_nmf_basis;
typedef struct fs_nmf_fit fs_nmf_fit;

typedef struct {
    /* Rows in a panel. A fit works on whole panels, and threads may take different ones at the same time. */
    int panel;
    size_t (*work_bytes)(fs_nmf_shape shape);
    /* Statistics are rows of the rank, padded to a multiple of four. They start with one for each band. */
    size_t (*statistics_count)(fs_nmf_shape shape);

    size_t (*basis_bytes)(fs_nmf_shape shape);
    /* `transform` needs a normalised basis, and the two after it one that is not. */
    const fs_nmf_basis *(*basis)(fs_nmf_shape shape, const float *components, bool normalise, void *memory);
    /* Each row's activations, from a flat start. A row stops early once ten updates move it by less than the share
     * `tolerance`. False if a value is negative or not finite. */
    bool (*transform)(const fs_nmf_basis *basis, fs_array data, int iterations, float tolerance, float *activations,
                      void *work);
    /* For a singular value decomposition, with components of any sign and a Euclidean solver. Both project the data,
     * times `scale`, on the components. One adds the projections' products with the data to `statistics`. */
    void (*correlate)(const fs_nmf_basis *basis, fs_array data, double scale, double *statistics, void *work);
    /* The other writes each component's projections, `step` floats after those of the one before, and adds the squares
     * of the positive and of the negative ones to `squares`, (2, rank). */
    void (*project)(const fs_nmf_basis *basis, fs_array data, double scale, float *projections, size_t step,
                    double *squares, void *work);

    size_t (*fit_bytes)(fs_nmf_shape shape, int64_t rows);
    fs_nmf_fit *(*fit)(fs_nmf_shape shape, int64_t rows, const float *components, void *memory);
    /* Takes in panels [first, last) of the data, times a scale that brings it to at most 1, and of the start. */
    void (*load)(fs_nmf_fit *fit, int64_t first, int64_t last, fs_array data, double scale, fs_array activations,
                 double activation_scale);
    /* Updates the activations of some panels once, and adds what `update` needs to `statistics`. */
    void (*sweep)(fs_nmf_fit *fit, int64_t first, int64_t last, double *statistics, void *work);
    /* Updates the basis from the statistics of all panels, in `parts` that lie `step` apart. Adds them to the first. */
    void (*update)(fs_nmf_fit *fit, double *statistics, int64_t parts, size_t step, void *work);
    /* The divergence of some panels, or half of their squared error. */
    double (*loss)(const fs_nmf_fit *fit, int64_t first, int64_t last, void *work);
    /* Either may be NULL. */
    void (*read)(const fs_nmf_fit *fit, float *components, float *activations);
} fs_nmf_kernels;

#endif
