/* Soft-margin support vector machines: training one two-class problem, and predicting with many at once. */
#ifndef FS_SVM_H
#define FS_SVM_H

#include <stddef.h>
#include <stdint.h>

/* A C-contiguous matrix of floats or doubles. */
typedef struct {
    const void *data;
    int count, is_double;
} fs_svm_rows;

typedef struct {
    int dimensions;
    int linear;           /* otherwise exp(-gamma |x - z|^2) */
    int spread_out;       /* gamma |x - centre|^2 is too large to get distances from dot products */
    double gamma;
    const double *centre; /* subtracted from every row */
} fs_svm_kernel;

/* How a long call reaches its caller. Either function returns nonzero to abandon the work. */
typedef struct fs_svm_host {
    int (*poll)(struct fs_svm_host *);
    /* Calls task(data, part) for each part below `parts`, on up to `threads` threads. */
    int (*spread)(struct fs_svm_host *, void (*task)(void *, int), void *data, int parts);
    int threads;
} fs_svm_host;

/* Places [start, stop) of `order`, and where their coefficients go, indexed by place. */
typedef struct {
    int start, stop;
    double *coefficients;
} fs_svm_side;

typedef struct {
    fs_svm_kernel kernel;
    fs_svm_rows rows;
    const int32_t *order;           /* the row at each place */
    const double *costs;            /* C at each place, above zero */
    fs_svm_side positive, negative; /* a place in both is positive */
    double tolerance;
    int64_t max_iterations;
    int shrinking;
    size_t cache_bytes; /* two rows are kept however small this is; it never changes the result */
} fs_svm_problem;

typedef struct {
    double intercept; /* for centred rows */
    int64_t iterations;
    int converged;
} fs_svm_solution;

typedef struct {
    fs_svm_kernel kernel;
    fs_svm_rows vectors; /* support vectors by class; for the linear kernel, each machine's weights */
    int classes, machines;
    int pairwise;                /* a machine for each pair of classes, else for each class, or one for two classes */
    int precise;                 /* the coefficients are too large for single precision */
    const int32_t *class_starts; /* (classes + 1) into the vectors */
    const double *coefficients;  /* (classes - 1, vectors) as in libsvm if pairwise, else (machines, vectors) */
    const double *intercepts;    /* (machines) */
} fs_svm_model;

/* Any output but the winners may be NULL. */
typedef struct {
    int break_ties;     /* tied votes go to the largest summed decision, not to the first class */
    int32_t *winners;   /* (rows) */
    double *decisions;  /* (rows, machines) */
    double *votes;      /* (rows, classes), each plus under a third for confidence; pairwise only */
    float *log_probabilities; /* (rows, slope_count, classes) */
    const double *slopes;     /* log odds for a unit of decision value */
    int slope_count;
} fs_svm_outputs;

typedef struct fs_svm_plan fs_svm_plan;

typedef struct {
    size_t (*train_bytes)(int points, int dimensions, size_t cache_bytes);
    /* Returns nonzero if the host abandoned it. */
    int (*train)(const fs_svm_problem *, fs_svm_host *, void *workspace, fs_svm_solution *);

    /* A plan points into the model's arrays, which must outlive it. */
    size_t (*plan_bytes)(const fs_svm_model *);
    const fs_svm_plan *(*plan)(const fs_svm_model *, void *memory);
    size_t (*predict_bytes)(const fs_svm_plan *);
    /* Fills rows [start, stop) of the outputs. Returns nonzero if one of those rows is not finite. */
    int (*predict)(const fs_svm_plan *, fs_svm_rows, int start, int stop, const fs_svm_outputs *, void *workspace);
} fs_svm_kernels;

#endif
