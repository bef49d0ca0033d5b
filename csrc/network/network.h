/* A small residual network of dilated convolutions over sequences of frames, and what trains it.
 *
 * The weights are one array that holds a matrix for each layer, with the layer's biases as its last row:
 *   (inputs + 1, width); then (3 * width + 1, width) for each dilation; then (width + 1, padded outputs).
 * The outputs are `classes` log-probabilities and then `events` independent log-odds. */
#ifndef FS_NETWORK_H
#define FS_NETWORK_H

#include <stddef.h>
#include <stdint.h>

/* The width is a multiple of FS_NETWORK_STEP, and the last layer is padded to one. */
enum { FS_NETWORK_STEP = 16, FS_NETWORK_MAX_BLOCKS = 16 };
/* A frame of speech is two log spectra. Its description depends on FS_NETWORK_LAG frames either side. */
enum { FS_NETWORK_BANDS = 24, FS_NETWORK_INPUTS = 3 * FS_NETWORK_BANDS, FS_NETWORK_LAG = 2 };

typedef struct {
    int inputs, width, classes, events, blocks;
    int dilations[FS_NETWORK_MAX_BLOCKS];
} fs_network;

/* Sequences one after another. Nothing reaches from one into the next. */
typedef struct {
    const float *frames; /* (sum of lengths, inputs) */
    const int32_t *lengths;
    int count, longest;
} fs_network_batch;

typedef struct {
    const int32_t *classes; /* one a frame */
    const float *events;    /* (frames, events), from 0 to 1 */
} fs_network_lesson;

/* One layer and its optimiser's state. */
typedef struct {
    int rows, columns;
    float *weights, *momentum;
    const float *gradients; /* `parts` matrices to be added, `stride` floats apart */
    int parts;
    size_t stride;
} fs_network_layer;

/* A piece of a table of spectra, read between its rows and between its bands. */
typedef struct {
    double first_row, row_step;
    int rows;
    const float *sources; /* where each band is read */
    const float *floors, *offsets;
    const float *flutter; /* rows that are added to the floors in turn, so that they vary as noise does */
    ptrdiff_t flutter_rows;
} fs_network_crop;

typedef struct {
    size_t (*workspace_bytes)(const fs_network *network, int longest);
    /* outputs is (frames, classes + events). */
    void (*predict)(const fs_network *network, const float *weights, fs_network_batch batch, float *outputs,
                    void *workspace);
    /* Sets `gradient` to that of the cross-entropy summed over frames. */
    void (*gradient)(const fs_network *network, const float *weights, fs_network_batch batch, fs_network_lesson lesson,
                     float *gradient, void *workspace);
    size_t (*step_bytes)(int rows, int columns);
    /* Muon: Nesterov momentum with its singular values all brought near 1. */
    void (*orthogonal_step)(fs_network_layer layer, float rate, float decay, void *workspace);
    /* Adam, without the correction of its first steps. `squares` has the layer's shape. */
    void (*adam_step)(fs_network_layer layer, float *squares, float rate);
    /* Interpolates, raises to the floors and adds the offsets. Positions lie inside the table, short of its last row
     * and band. */
    void (*crop)(const float *table, fs_network_crop crop, float *out);
    /* out is (frames, FS_NETWORK_INPUTS): a frame's spectra and, for each three bands, how much they change over 2
     * frames, how much over 4, and which way. A network that has little to learn from does not find these itself. */
    void (*describe)(const float *spectra, int frames, float *out);
} fs_network_kernels;

#endif
