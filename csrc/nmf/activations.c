/* Updates one panel of activations: Lee and Seung's multiplicative rules, or coordinate descent. */
#include "nmf/basis.h"

typedef struct {
    const fs_line *given;
    fs_line *out;
    const fs_line *factor;
    const fs_gram *gram;
} operands;

FS_INLINE void divide_given(const void *context, int row, int size, fs_line *sums) {
    const operands *with = context;
    FS_UNROLL for (int i = 0; i < size; i++)
        FS_HALVES(h) with->out[row + i].half[h] = with->given[row + i].half[h] / sums[i].half[h];
}

FS_INLINE void scale_out(const void *context, int row, int size, fs_line *sums) {
    const operands *with = context;
    FS_UNROLL for (int i = 0; i < size; i++) FS_HALVES(h) with->out[row + i].half[h] *= sums[i].half[h];
}

FS_INLINE void scale_factor(const void *context, int row, int size, fs_line *sums) {
    const operands *with = context;
    FS_UNROLL for (int i = 0; i < size; i++) FS_HALVES(h)
    with->out[row + i].half[h] = with->factor[row + i].half[h] * with->given[row + i].half[h] / sums[i].half[h];
}

/* Moves each coordinate of the block to its best value in turn, and corrects the sums of the later ones. */
FS_INLINE void descend(const void *context, int row, int size, fs_line *sums) {
    const operands *with = context;
    const float *within = with->gram->products.weights + (size_t)row * (with->gram->products.columns + size);
    FS_UNROLL for (int i = 0; i < size; i++)
        FS_HALVES(h) sums[i].half[h] -= with->gram->steps[row + i] * with->given[row + i].half[h];
    FS_UNROLL for (int i = 0; i < size; i++) FS_HALVES(h) {
            vf old = with->out[row + i].half[h], move = vf_max(sums[i].half[h], -old);
            with->out[row + i].half[h] = old + move;
            FS_UNROLL for (int later = i + 1; later < size; later++)
                sums[later].half[h] += within[i * size + later] * move;
        }
}

void fs_ratios(const fs_packed *synthesis, const fs_line *data, const fs_line *activations, fs_line *ratios) {
    fs_multiply_then(synthesis, activations, FS_NMF_TINY, divide_given, &(operands){.given = data, .out = ratios});
}

void fs_euclidean_step(const fs_gram *gram, fs_nmf_solver solver, const fs_line *projected, fs_line *factor,
                       fs_line *spare) {
    if (solver == FS_EUCLIDEAN_DESCENT) {
        fs_multiply_then(&gram->products, factor, 0, descend, &(operands){projected, factor, .gram = gram});
        return;
    }
    fs_multiply_then(&gram->products, factor, FS_NMF_TINY, scale_factor, &(operands){projected, spare, factor, gram});
    for (int k = 0, rank = gram->products.rows; k < rank; k++) FS_HALVES(h) factor[k].half[h] = spare[k].half[h];
}

/* The Euclidean solvers need only the data's projection, which they keep at the start of `spare`. */
static void prepare(const fs_nmf_basis *basis, const fs_line *data, fs_line *spare) {
    if (basis->shape.solver != FS_KL_UPDATES) fs_multiply(&basis->analysis, data, spare);
}

static void iterate(const fs_nmf_basis *basis, const fs_line *data, fs_line *activations, int times, fs_line *spare) {
    for (; times > 0; times--) {
        if (basis->shape.solver == FS_KL_UPDATES) {
            fs_ratios(&basis->synthesis, data, activations, spare);
            fs_multiply_then(&basis->analysis, spare, 0, scale_out, &(operands){.out = activations});
        } else {
            fs_euclidean_step(&basis->gram, basis->shape.solver, spare, activations, spare + basis->shape.rank);
        }
    }
}

void fs_improve(const fs_nmf_basis *basis, const fs_line *data, fs_line *activations, int iterations, fs_line *spare) {
    prepare(basis, data, spare);
    iterate(basis, data, activations, iterations, spare);
}

/* A frame that has stopped moving keeps its values while the others go on, so they cannot affect it. */
static void iterate_until_still(const fs_nmf_basis *basis, const fs_line *data, fs_line *activations, int times,
                                float tolerance, fs_line *spare) {
    enum { ROUND = 10 };
    const int rank = basis->shape.rank;
    fs_line *ahead = spare + fs_spare_lines(basis->shape) - rank;
    memcpy(ahead, activations, rank * sizeof *ahead);
    for (vi moving[2] = {vi_splat(-1), vi_splat(-1)}; times > 0 && vi_bits(moving[0] | moving[1]); times -= ROUND) {
        iterate(basis, data, ahead, (int)fs_least(times, ROUND), spare);
        FS_HALVES(h) {
            vf moved = {0}, size = {0};
            for (int k = 0; k < rank; k++) {
                moved += vf_abs(ahead[k].half[h] - activations[k].half[h]), size += ahead[k].half[h];
                activations[k].half[h] = vf_select(moving[h], ahead[k].half[h], activations[k].half[h]);
            }
            moving[h] &= moved > tolerance * size;
        }
    }
}

void fs_settle(const fs_nmf_basis *basis, fs_line *data, fs_line *activations, int iterations, float tolerance,
               fs_line *spare) {
    const fs_nmf_shape shape = basis->shape;
    /* Each frame is solved at a peak of 1, so that its loudness changes nothing but the scale of its result. */
    fs_line peak = {{vf_splat(1e-37f), vf_splat(1e-37f)}};
    for (int band = 0; band < shape.bands; band++) FS_HALVES(h) peak.half[h] = vf_max(peak.half[h], data[band].half[h]);
    const fs_line inverse = {{1 / peak.half[0], 1 / peak.half[1]}};
    for (int band = 0; band < shape.bands; band++) FS_HALVES(h) data[band].half[h] *= inverse.half[h];

    if (shape.solver == FS_KL_UPDATES) {
        /* Flat activations give the same bands in every frame, which saves half of the first update. */
        const float *flat_ratios = basis->flat_ratios;
        for (int band = 0; band < shape.bands; band++)
            FS_HALVES(h) spare[band].half[h] = data[band].half[h] * flat_ratios[band];
        fs_multiply(&basis->analysis, spare, activations);
        iterations--;
    } else {
        for (int k = 0; k < shape.rank; k++)
            FS_HALVES(h) activations[k].half[h] = vf_splat(shape.solver == FS_EUCLIDEAN_UPDATES);
    }
    prepare(basis, data, spare);
    if (tolerance > 0) iterate_until_still(basis, data, activations, iterations, tolerance, spare);
    else iterate(basis, data, activations, iterations, spare);
    FS_HALVES(h) peak.half[h] *= basis->scale;
    for (int k = 0; k < shape.rank; k++) FS_HALVES(h) activations[k].half[h] *= peak.half[h];
}
