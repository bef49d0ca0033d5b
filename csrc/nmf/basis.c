/* Prepares a basis. */
#include "nmf/basis.h"

fs_gram fs_take_gram(fs_arena *arena, int rank) {
    fs_gram gram = {.products = fs_take_packed(arena, rank, rank)};
    gram.steps = FS_TAKE(arena, float, rank);
    return gram;
}

fs_nmf_basis fs_take_basis(fs_arena *arena, fs_nmf_shape shape) {
    const size_t rank = shape.rank;
    fs_nmf_basis basis = {.shape = shape};
    basis.panels = FS_TAKE(arena, fs_line, fs_count_panels(shape.bands) * fs_panel_step(shape.rank));
    basis.by_band = FS_TAKE(arena, float, shape.bands * rank);
    basis.synthesis = fs_take_packed(arena, shape.bands, shape.rank);
    basis.analysis = fs_take_packed(arena, shape.rank, shape.bands);
    basis.flat_ratios = FS_TAKE(arena, float, fs_round_up(shape.bands, FS_PANEL));
    basis.gram = fs_take_gram(arena, shape.rank);
    basis.sums = FS_TAKE(arena, double, rank * fs_padded_rank(shape.rank));
    basis.scratch = FS_TAKE(arena, float, rank * rank);
    return basis;
}

void fs_set_basis(fs_nmf_basis *basis, const float *components, bool normalise) {
    const int rank = basis->shape.rank, bands = basis->shape.bands;
    float largest = 0;
    for (size_t i = 0; normalise && i < (size_t)rank * bands; i++)
        if (components[i] > largest) largest = components[i];
    basis->scale = largest > 1e-37f ? 1 / largest : 1;
    const fs_array by_band = {components, FS_FLOAT32, bands, sizeof(float), bands * sizeof(float)};
    for (int p = 0; p < fs_count_panels(bands); p++)
        fs_load_panel(&by_band, p * FS_PANEL, rank, basis->scale, basis->panels + p * fs_panel_step(rank));
    fs_refresh_basis(basis);
}

void fs_set_gram(fs_gram *gram, fs_nmf_solver solver, const double *sums, float *scratch) {
    const size_t rank = gram->products.rows, padded = fs_padded_rank(gram->products.rows);
    for (size_t i = 0; i < rank; i++) {
        for (size_t k = 0; k <= i; k++) scratch[i * rank + k] = scratch[k * rank + i] = (float)sums[i * padded + k];
        gram->steps[i] = scratch[i * rank + i] > 1e-30f ? -1 / scratch[i * rank + i] : 0;
    }
    fs_pack(&gram->products, scratch, rank, 1, solver == FS_EUCLIDEAN_DESCENT ? gram->steps : NULL);
}

/* Sets flat_ratios, and puts 1 over each component's sum in `inverses`. */
static void invert_sums(fs_nmf_basis *basis, float *inverses) {
    const int rank = basis->shape.rank, panels = (int)fs_count_panels(basis->shape.bands);
    const size_t step = fs_panel_step(rank);
    for (int p = 0; p < panels; p++) FS_HALVES(h) {
            vf sum = vf_splat(FS_NMF_TINY);
            for (int k = 0; k < rank; k++) sum += basis->panels[p * step + k].half[h];
            vf_store(basis->flat_ratios + p * FS_PANEL + h * FS_LANES, 1 / sum);
        }
    for (int k = 0; k < rank; k++) {
        vf sum = {0};
        for (int p = 0; p < panels; p++) FS_HALVES(h) sum += basis->panels[p * step + k].half[h];
        inverses[k] = 1 / (vf_sum(sum) + FS_NMF_TINY);
    }
}

void fs_refresh_basis(fs_nmf_basis *basis) {
    const int rank = basis->shape.rank, bands = basis->shape.bands;
    const bool divergence = basis->shape.solver == FS_KL_UPDATES;
    for (int band = 0; band < bands; band += FS_PANEL)
        fs_store_panel(basis->panels + band / FS_PANEL * fs_panel_step(rank), (int)fs_least(FS_PANEL, bands - band),
                       rank, basis->by_band + (size_t)band * rank);
    if (divergence) {
        invert_sums(basis, basis->scratch);
    } else {
        memset(basis->sums, 0, rank * fs_padded_rank(rank) * sizeof(double));
        fs_add_products(basis->panels, rank, basis->panels, rank, fs_count_panels(bands), basis->sums);
        fs_set_gram(&basis->gram, basis->shape.solver, basis->sums, basis->scratch);
    }
    fs_pack(&basis->synthesis, basis->by_band, rank, 1, NULL);
    fs_pack(&basis->analysis, basis->by_band, 1, rank, divergence ? basis->scratch : NULL);
}
