/* The one Viterbi and the one forward-backward, over any sparse graph of emitting states. */
#ifndef FS_HMM_H
#define FS_HMM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Weights are natural logarithms; -INFINITY forbids. */
typedef struct {
    int32_t n_states, n_arcs;
    const int32_t *emits;             /* states: the column of the scores that each one reads */
    const float *start, *final;       /* states */
    const int32_t *sources, *targets; /* arcs */
    const float *log_weights;
} fs_graph;

typedef struct {
    const float *scores; /* frames x columns of log-likelihoods */
    ptrdiff_t n_frames, n_columns;
    float beam;           /* states this far below a frame's best may be dropped; INFINITY for an exact search */
    int32_t previous;     /* the state of the frame before these, or -1 to use the start weights */
    int32_t frames_after; /* frames still to come, INT32_MAX if unknown; the final weights apply only at 0 */
    bool (*interrupted)(void *context); /* asked now and then in a long sequence; may be NULL */
    void *context;
} fs_sequence;

typedef struct {
    float *posteriors;    /* frames x columns, overwritten */
    double *slot_counts;  /* n_slots(plan), added to: the expected uses of arc a are at slots[a] */
    double *start_counts; /* states, added to */
} fs_occupancy;

typedef enum { FS_HMM_DONE, FS_HMM_NO_PATH, FS_HMM_NO_ROOM, FS_HMM_INTERRUPTED } fs_hmm_status;

typedef struct fs_graph_plan fs_graph_plan;

typedef struct {
    /* Planning needs scratch memory, which is free again afterwards. It fills `slots`, one for each arc. */
    size_t (*scratch_bytes)(const fs_graph *graph);
    size_t (*plan_bytes)(const fs_graph *graph, void *scratch);
    const fs_graph_plan *(*plan)(const fs_graph *graph, void *scratch, void *memory, int64_t *slots);
    size_t (*n_slots)(const fs_graph_plan *plan);

    /* The fewest frames that any path has, or -1 if there is no path. */
    int32_t (*shortest_path)(const fs_graph_plan *plan);

    /* Room to remember `width` states of each frame. A search that keeps more alive returns FS_HMM_NO_ROOM before it
     * has written anything. One without `path` or `occupancy` needs the room for 0 frames. */
    size_t (*workspace_bytes)(const fs_graph_plan *plan, ptrdiff_t n_frames, ptrdiff_t width, bool sums);

    /* `path` has one state for each frame. `endings` has, for each state, the score of the best path that ends there,
     * final weight included; the states that no path ends in are left alone. Either may be NULL. */
    fs_hmm_status (*viterbi)(const fs_graph_plan *plan, const fs_sequence *sequence, double *score, int32_t *path,
                             double *endings, void *workspace, size_t bytes);

    /* The log-likelihood over all paths. With `occupancy` NULL it is the forward pass alone. */
    fs_hmm_status (*forward_backward)(const fs_graph_plan *plan, const fs_sequence *sequence, double *score,
                                      const fs_occupancy *occupancy, void *workspace, size_t bytes);
} fs_hmm_kernels;

#endif
