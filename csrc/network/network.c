#include "network/network.h"

#include <math.h>

#include "arena.h"
#include "network/inputs.h"
#include "network/product.h"
#include "simd_math.h"

enum { MAX_LAYERS = FS_NETWORK_MAX_BLOCKS + 1 };

/* Layer 0 reads the input, layers 1 to `blocks` are the convolutions, and the one after them gives the outputs. */
typedef struct {
    const fs_network *network;
    int width, blocks, outputs, margin;
    size_t offsets[MAX_LAYERS + 2]; /* of each layer in the weights, and of their end */
    float *hidden[MAX_LAYERS];      /* (frames, width) after each layer, with `margin` rows of zeros either side */
    float *added[MAX_LAYERS];       /* what each layer added to it */
    float *scores;                  /* (frames, outputs) */
    float *error, *gated;           /* the loss's derivative by `hidden`; the same behind the rectifier, with margins */
    float *reversed;                /* the weights as the backward pass reads them */
} pass;

static float *take_with_margins(fs_arena *arena, const pass *p, int longest) {
    float *rows = FS_TAKE(arena, float, (size_t)(longest + 2 * p->margin) * p->width);
    return rows ? rows + p->margin * p->width : NULL;
}

static pass lay_out(const fs_network *network, int longest, fs_arena *arena) {
    pass p = {.network = network, .width = network->width, .blocks = network->blocks};
    p.outputs = (int)fs_round_up(network->classes + network->events, FS_NETWORK_STEP);
    p.offsets[1] = (size_t)(network->inputs + 1) * p.width;
    for (int block = 0; block < p.blocks; block++) {
        if (network->dilations[block] > p.margin) p.margin = network->dilations[block];
        p.offsets[block + 2] = p.offsets[block + 1] + (size_t)(3 * p.width + 1) * p.width;
    }
    p.offsets[p.blocks + 2] = p.offsets[p.blocks + 1] + (size_t)(p.width + 1) * p.outputs;
    for (int layer = 0; layer <= p.blocks; layer++) {
        p.hidden[layer] = take_with_margins(arena, &p, longest);
        p.added[layer] = FS_TAKE(arena, float, (size_t)longest * p.width);
    }
    p.scores = FS_TAKE(arena, float, (size_t)longest * p.outputs);
    p.error = FS_TAKE(arena, float, (size_t)longest * p.width);
    p.gated = take_with_margins(arena, &p, longest);
    p.reversed = FS_TAKE(arena, float, p.offsets[p.blocks + 2]);
    return p;
}

static size_t workspace_bytes(const fs_network *network, int longest) {
    fs_arena arena = fs_arena_on(NULL);
    lay_out(network, longest, &arena);
    return fs_arena_bytes(&arena);
}

static void clear_margins(float *rows, int frames, int margin, int width) {
    memset(rows - margin * width, 0, sizeof(float) * margin * width);
    memset(rows + (size_t)frames * width, 0, sizeof(float) * margin * width);
}

static product convolution(const pass *p, int layer, int frames, const float *rows, const float *weights, float *out) {
    ptrdiff_t reach = (ptrdiff_t)p->network->dilations[layer - 1] * p->width;
    return (product){frames, p->width, 3, p->width, rows - reach, p->width, reach, 1, weights, NULL, p->width, out};
}

static void apply_layer(product layer) {
    layer.start = layer.right + (size_t)layer.taps * layer.depth * layer.columns;
    layer.start_step = 0;
    multiply(layer);
}

static void forward(const pass *p, const float *weights, const float *input, int frames) {
    const int width = p->width, values = frames * width;
    for (int layer = 0; layer <= p->blocks; layer++) {
        float *added = p->added[layer], *hidden = p->hidden[layer];
        const float *before = layer ? p->hidden[layer - 1] : NULL;
        apply_layer(layer ? convolution(p, layer, frames, before, weights + p->offsets[layer], added)
                          : plain(frames, p->network->inputs, width, input, weights, NULL, added));
        for (int at = 0; at < values; at += FS_LANES) {
            vf value = vf_max(vf_load(added + at), (vf){0});
            if (before) value += vf_load(before + at);
            vf_store(hidden + at, value);
        }
        clear_margins(hidden, frames, p->margin, width);
    }
    const float *last = weights + p->offsets[p->blocks + 1];
    apply_layer(plain(frames, width, p->outputs, p->hidden[p->blocks], last, NULL, p->scores));
}

/* The logarithm of the sum of exp(scores) over the classes. */
static float log_total(const float *scores, int classes) {
    vf best = vf_splat(-INFINITY), total = {0};
    for (int at = 0; at < classes; at += FS_LANES) {
        best = vf_select(vi_lanes() < classes - at, vf_max(best, vf_load(scores + at)), best);
    }
    float top = vf_largest(best);
    for (int at = 0; at < classes; at += FS_LANES) {
        total += (vf)((vi_lanes() < classes - at) & (vi)vf_exp(vf_min(vf_load(scores + at) - top, (vf){0})));
    }
    return top + vf_log(vf_splat(vf_sum(total)))[0];
}

static void predict(const fs_network *network, const float *weights, fs_network_batch batch, float *outputs,
                    void *workspace) {
    fs_arena arena = fs_arena_on(workspace);
    const pass p = lay_out(network, batch.longest, &arena);
    const int classes = network->classes, kept = classes + network->events;
    fs_float_mode mode = fs_flush_subnormals();
    for (int sequence = 0; sequence < batch.count; sequence++) {
        int frames = batch.lengths[sequence];
        forward(&p, weights, batch.frames, frames);
        for (int frame = 0; frame < frames; frame++, outputs += kept) {
            const float *scores = p.scores + (size_t)frame * p.outputs;
            float total = log_total(scores, classes);
            for (int at = 0; at < kept; at++) outputs[at] = scores[at] - (at < classes ? total : 0);
        }
        batch.frames += (size_t)frames * network->inputs;
    }
    fs_restore_float_mode(mode);
}

/* Replaces one frame's scores by the loss's derivative. */
static void differentiate(const pass *p, float *scores, int truth, const float *events) {
    const int classes = p->network->classes, kept = classes + p->network->events;
    float total = log_total(scores, classes);
    for (int at = 0; at < p->outputs; at += FS_LANES) {
        vi is_class = vi_lanes() < classes - at;
        vf score = vf_load(scores + at), odds = vf_exp(vf_min(vf_select(is_class, score - total, score), vf_splat(30)));
        vf_store(scores + at, (vf)((vi_lanes() < kept - at) & (vi)vf_select(is_class, odds, odds / (1 + odds))));
    }
    scores[truth] -= 1;
    for (int at = classes; at < kept; at++) scores[at] -= events[at - classes];
}

static void add_rows(int rows, int columns, const float *from, float *total) {
    for (int column = 0; column < columns; column += FS_LANES) {
        vf sum = vf_load(total + column);
        for (int row = 0; row < rows; row++) sum += vf_load(from + (size_t)row * columns + column);
        vf_store(total + column, sum);
    }
}

static void backward(const pass *p, const float *input, int frames, float *gradient) {
    const int width = p->width, outputs = p->outputs, square = width * width;
    float *sums = gradient + p->offsets[p->blocks + 1];
    multiply(transposed(width, frames, outputs, p->hidden[p->blocks], p->scores, sums, sums));
    add_rows(frames, outputs, p->scores, sums + (size_t)width * outputs);
    multiply(plain(frames, outputs, width, p->scores, p->reversed + p->offsets[p->blocks + 1], NULL, p->error));
    clear_margins(p->gated, frames, p->margin, width);
    for (int layer = p->blocks; layer >= 0; layer--) {
        for (int at = 0; at < frames * width; at += FS_LANES) {
            vf_store(p->gated + at, (vf)((vf_load(p->added[layer] + at) > 0) & (vi)vf_load(p->error + at)));
        }
        add_rows(frames, width, p->gated, gradient + p->offsets[layer + 1] - width);
        if (layer == 0) break;
        for (int tap = 0; tap < 3; tap++) {
            int shift = (tap - 1) * p->network->dilations[layer - 1], first = shift < 0 ? -shift : 0;
            int inside = frames - (shift < 0 ? -shift : shift);
            const float *seen = p->hidden[layer - 1] + (first + shift) * width;
            sums = gradient + p->offsets[layer] + tap * square;
            if (inside > 0) multiply(transposed(width, inside, width, seen, p->gated + first * width, sums, sums));
        }
        product back = convolution(p, layer, frames, p->gated, p->reversed + p->offsets[layer], p->error);
        back.start = p->error;
        multiply(back);
    }
    multiply(transposed(p->network->inputs, frames, width, input, p->gated, gradient, gradient));
}

static void gradient(const fs_network *network, const float *weights, fs_network_batch batch, fs_network_lesson lesson,
                     float *sums, void *workspace) {
    fs_arena arena = fs_arena_on(workspace);
    const pass p = lay_out(network, batch.longest, &arena);
    const int width = p.width, square = width * width;
    for (int layer = 1; layer <= p.blocks; layer++) {
        for (int tap = 0; tap < 3; tap++) {
            size_t at = p.offsets[layer];
            transpose(width, width, weights + at + tap * square, p.reversed + at + (2 - tap) * square);
        }
    }
    transpose(width, p.outputs, weights + p.offsets[p.blocks + 1], p.reversed + p.offsets[p.blocks + 1]);
    memset(sums, 0, sizeof(float) * p.offsets[p.blocks + 2]);

    fs_float_mode mode = fs_flush_subnormals();
    for (int sequence = 0; sequence < batch.count; sequence++) {
        int frames = batch.lengths[sequence];
        forward(&p, weights, batch.frames, frames);
        for (int frame = 0; frame < frames; frame++, lesson.events += network->events) {
            differentiate(&p, p.scores + (size_t)frame * p.outputs, *lesson.classes++, lesson.events);
        }
        backward(&p, batch.frames, frames, sums);
        batch.frames += (size_t)frames * network->inputs;
    }
    fs_restore_float_mode(mode);
}

FS_INLINE vf whole_gradient(const fs_network_layer *layer, int at) {
    vf sum = {0};
    for (int part = 0; part < layer->parts; part++) sum += vf_load(layer->gradients + part * layer->stride + at);
    return sum;
}

static size_t step_bytes(int rows, int columns) {
    return sizeof(float) * 2 * (size_t)(rows + columns) * columns + FS_ALIGNMENT;
}

static void orthogonal_step(fs_network_layer layer, float rate, float decay, void *workspace) {
    const int rows = layer.rows, columns = layer.columns, size = rows * columns, square = columns * columns;
    float *step = (float *)fs_arena_on(workspace).base, *next = step + size, *gram = next + size, *mix = gram + square;
    fs_float_mode mode = fs_flush_subnormals();
    for (int at = 0; at < size; at += FS_LANES) {
        vf slope = whole_gradient(&layer, at), momentum = 0.9f * vf_load(layer.momentum + at) + slope;
        vf_store(layer.momentum + at, momentum);
        vf_store(step + at, slope + 0.9f * momentum);
    }
    /* Newton-Schulz rounds: an odd polynomial of degree 5, applied to the singular values, that is steep at 0. */
    for (int round = 0; round < 4; round++) {
        multiply(transposed(columns, rows, columns, step, step, NULL, gram));
        float scale = 1;
        if (round == 0) {
            double squares = 1e-30;
            for (int at = 0; at < square; at++) squares += (double)gram[at] * gram[at];
            scale = (float)(1 / sqrt(sqrt(squares))); /* no singular value is above the inverse of this */
            for (int at = 0; at < square; at++) gram[at] *= scale * scale;
        }
        multiply(plain(columns, columns, columns, gram, gram, NULL, mix));
        for (int at = 0; at < square; at++) mix[at] = scale * (2.0315f * mix[at] - 4.775f * gram[at]);
        for (int at = 0; at < square; at += columns + 1) mix[at] += scale * 3.4445f;
        multiply(plain(rows, columns, columns, step, mix, NULL, next));
        float *done = next;
        next = step, step = done;
    }
    for (int at = 0; at < size; at++) layer.weights[at] -= rate * (step[at] + decay * layer.weights[at]);
    fs_restore_float_mode(mode);
}

static void adam_step(fs_network_layer layer, float *squares, float rate) {
    fs_float_mode mode = fs_flush_subnormals();
    for (int at = 0; at < layer.rows * layer.columns; at += FS_LANES) {
        vf slope = whole_gradient(&layer, at), mean = 0.9f * vf_load(layer.momentum + at) + 0.1f * slope;
        vf power = 0.99f * vf_load(squares + at) + 0.01f * slope * slope;
        vf_store(layer.momentum + at, mean);
        vf_store(squares + at, power);
        vf_store(layer.weights + at, vf_load(layer.weights + at) - rate * mean / (vf_sqrt(power) + 1e-5f));
    }
    fs_restore_float_mode(mode);
}

const fs_network_kernels FS_TARGETED(fs_network) = {
    workspace_bytes, predict, gradient, step_bytes, orthogonal_step, adam_step, crop, describe,
};
