/* The one Gaussian scorer: a bank of mixtures ("pdfs"), its statistics, and k-means++ seeding. */
#ifndef FS_GAUSSIAN_H
#define FS_GAUSSIAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int n_dims, n_pdfs;
    bool full;               /* full covariances, not diagonal ones */
    const int32_t *offsets;  /* n_pdfs + 1: pdf p has the components from offsets[p] up to offsets[p + 1] */
    const double *weights;   /* components */
    const double *means;     /* components x dims */
    const double *whiteners; /* components x dims of 1 / deviation; if full, x dims again: upper U, precision = U U' */
} fs_mixtures;

typedef struct {
    const void *values; /* count x dims, contiguous */
    bool is_double;
    ptrdiff_t count;
} fs_frames;

/* How much each frame belongs to each pdf. With both NULL, every frame belongs wholly to every pdf. */
typedef struct {
    const float *posteriors;    /* frames x pdfs */
    const int32_t *assignments; /* frames: one pdf each, or a negative number for none */
} fs_membership;

/* Sums about each component's own mean, which keeps float32 products exact enough however far the data are from 0. */
typedef struct {
    double *counts;        /* components */
    double *first;         /* components x dims */
    double *second;        /* shaped as the whiteners; only the upper triangle of a full one is meaningful */
    double log_likelihood; /* summed only when the membership is empty */
} fs_mixture_stats;

typedef struct fs_gaussian_plan fs_gaussian_plan;

enum { FS_SEED_TRIALS = 8, FS_SEED_PADDING = 16 };

/* The kernels that take frames return false if one holds NaN or infinity. */
typedef struct {
    size_t (*plan_bytes)(const fs_mixtures *mixtures);
    const fs_gaussian_plan *(*plan)(const fs_mixtures *mixtures, void *memory);
    size_t (*workspace_bytes)(const fs_gaussian_plan *plan);

    /* scores: frames x pdfs of log-likelihoods. */
    bool (*score)(const fs_gaussian_plan *plan, const fs_frames *frames, float *scores, void *workspace);

    /* Within the first pdf: each component's posterior (frames x components) and the best one. Either may be NULL. */
    bool (*classify)(const fs_gaussian_plan *plan, const fs_frames *frames, float *posteriors, int32_t *best,
                     void *workspace);

    /* Adds to `stats`. */
    bool (*accumulate)(const fs_gaussian_plan *plan, const fs_frames *frames, const fs_membership *membership,
                       fs_mixture_stats *stats, void *workspace);

    /* One step of greedy k-means++: draws a candidate for each of FS_SEED_TRIALS uniform numbers, returns the best
     * and lowers `closest`, the squared distances to the centres so far. `columns` is dims x count, count is a
     * multiple of FS_SEED_PADDING, padding has `closest` 0, and `scratch` holds FS_SEED_TRIALS x count floats. */
    ptrdiff_t (*add_centre)(const float *columns, int n_dims, ptrdiff_t count, const double *uniforms, float *closest,
                            float *scratch);

    /* The whitener of a full covariance, from its upper triangle. False if it is not positive definite. */
    size_t (*whitening_bytes)(int n_dims);
    bool (*whiten)(const double *covariance, int n_dims, double *whitener, void *workspace);
} fs_gaussian_kernels;

#endif
