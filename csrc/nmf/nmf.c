/* The transform and the fit, over many panels. */
#include <float.h>

#include "nmf/basis.h"
#include "simd_math.h"

/* A group has enough panels to pay for adding up the lanes of their products, and a slab of its bands fits in cache. */
enum { GROUP_PANELS = 128 / FS_LANES, SLAB_BANDS = 16 };

struct fs_nmf_fit {
    fs_nmf_basis basis;
    fs_gram gram; /* of the activations */
    int64_t rows;
    fs_line *data, *activations;
};

typedef struct {
    fs_line *bands, *activations; /* a group of panels each */
    fs_line *spare;
} workspace;

static workspace take_workspace(fs_arena *arena, fs_nmf_shape shape) {
    workspace space = {.bands = FS_TAKE(arena, fs_line, GROUP_PANELS * fs_panel_step(shape.bands))};
    space.activations = FS_TAKE(arena, fs_line, GROUP_PANELS * fs_panel_step(shape.rank));
    space.spare = FS_TAKE(arena, fs_line, fs_spare_lines(shape));
    return space;
}

static workspace workspace_on(void *work, fs_nmf_shape shape) {
    fs_arena arena = fs_arena_on(work);
    return take_workspace(&arena, shape);
}

static size_t work_bytes(fs_nmf_shape shape) {
    fs_arena arena = {0};
    take_workspace(&arena, shape);
    return fs_arena_bytes(&arena);
}

static size_t basis_bytes(fs_nmf_shape shape) {
    fs_arena arena = {0};
    FS_TAKE(&arena, fs_nmf_basis, 1);
    fs_take_basis(&arena, shape);
    return fs_arena_bytes(&arena);
}

static const fs_nmf_basis *build_basis(fs_nmf_shape shape, const float *components, bool normalise, void *memory) {
    fs_arena arena = fs_arena_on(memory);
    fs_nmf_basis *basis = FS_TAKE(&arena, fs_nmf_basis, 1);
    *basis = fs_take_basis(&arena, shape);
    fs_set_basis(basis, components, normalise);
    return basis;
}

static bool in_range(const fs_line *panel, int lines) {
    vi good = vi_splat(-1);
    for (int i = 0; i < lines; i++) FS_HALVES(h) good &= (panel[i].half[h] >= 0) & (panel[i].half[h] <= FLT_MAX);
    return !vi_bits(~good);
}

static bool transform(const fs_nmf_basis *basis, fs_array data, int iterations, float tolerance, float *activations,
                      void *work) {
    const fs_nmf_shape shape = basis->shape;
    const workspace space = workspace_on(work, shape);
    const fs_float_mode mode = fs_flush_subnormals();
    bool good = true;
    for (int64_t row = 0; good && row < data.rows; row += FS_PANEL) {
        fs_load_panel(&data, row, shape.bands, 1, space.bands);
        good = in_range(space.bands, shape.bands);
        fs_settle(basis, space.bands, space.activations, iterations, tolerance, space.spare);
        good &= in_range(space.activations, shape.rank);
        fs_store_panel(space.activations, (int)fs_least(FS_PANEL, data.rows - row), shape.rank,
                       activations + row * shape.rank);
    }
    fs_restore_float_mode(mode);
    return good;
}

/* Loads and projects a group of panels, or as many as there are, from `row` on. Returns their number. */
static int project_group(const fs_nmf_basis *basis, const fs_array *data, int64_t row, double scale, workspace space) {
    const int panels = (int)fs_least(GROUP_PANELS, fs_count_panels(data->rows - row));
    for (int p = 0; p < panels; p++) {
        fs_line *bands = space.bands + p * fs_panel_step(basis->shape.bands);
        fs_load_panel(data, row + p * FS_PANEL, basis->shape.bands, scale, bands);
        fs_multiply(&basis->analysis, bands, space.activations + p * fs_panel_step(basis->shape.rank));
    }
    return panels;
}

static void correlate(const fs_nmf_basis *basis, fs_array data, double scale, double *statistics, void *work) {
    const workspace space = workspace_on(work, basis->shape);
    const fs_float_mode mode = fs_flush_subnormals();
    for (int64_t row = 0; row < data.rows; row += GROUP_PANELS * FS_PANEL) {
        const int panels = project_group(basis, &data, row, scale, space);
        fs_add_products(space.bands, basis->shape.bands, space.activations, basis->shape.rank, panels, statistics);
    }
    fs_restore_float_mode(mode);
}

static void project(const fs_nmf_basis *basis, fs_array data, double scale, float *projections, size_t step,
                    double *squares, void *work) {
    const workspace space = workspace_on(work, basis->shape);
    const int rank = basis->shape.rank;
    const fs_float_mode mode = fs_flush_subnormals();
    for (int64_t row = 0; row < data.rows; row += GROUP_PANELS * FS_PANEL) {
        const int panels = project_group(basis, &data, row, scale, space);
        for (int k = 0; k < rank; k++) {
            vf positive = {0}, negative = {0};
            for (int64_t p = 0, at = row; p < panels; p++, at += FS_PANEL) {
                const fs_line *line = space.activations + p * fs_panel_step(rank) + k;
                FS_HALVES(h) positive += line->half[h] * vf_max(line->half[h], (vf){0});
                FS_HALVES(h) negative += line->half[h] * vf_min(line->half[h], (vf){0});
                memcpy(projections + k * step + at, line, fs_least(FS_PANEL, data.rows - at) * sizeof(float));
            }
            squares[k] += vf_sum(positive), squares[rank + k] += vf_sum(negative);
        }
    }
    fs_restore_float_mode(mode);
}

static fs_nmf_fit take_fit(fs_arena *arena, fs_nmf_shape shape, int64_t rows) {
    fs_nmf_fit fit = {.basis = fs_take_basis(arena, shape), .rows = rows};
    fit.gram = fs_take_gram(arena, shape.rank);
    fit.data = FS_TAKE(arena, fs_line, fs_count_panels(rows) * fs_panel_step(shape.bands));
    fit.activations = FS_TAKE(arena, fs_line, fs_count_panels(rows) * fs_panel_step(shape.rank));
    return fit;
}

static size_t fit_bytes(fs_nmf_shape shape, int64_t rows) {
    fs_arena arena = {0};
    FS_TAKE(&arena, fs_nmf_fit, 1);
    take_fit(&arena, shape, rows);
    return fs_arena_bytes(&arena);
}

static fs_nmf_fit *build_fit(fs_nmf_shape shape, int64_t rows, const float *components, void *memory) {
    fs_arena arena = fs_arena_on(memory);
    fs_nmf_fit *fit = FS_TAKE(&arena, fs_nmf_fit, 1);
    *fit = take_fit(&arena, shape, rows);
    fs_set_basis(&fit->basis, components, false);
    return fit;
}

static fs_line *data_of(const fs_nmf_fit *fit, int64_t panel) {
    return fit->data + panel * fs_panel_step(fit->basis.shape.bands);
}

static fs_line *activations_of(const fs_nmf_fit *fit, int64_t panel) {
    return fit->activations + panel * fs_panel_step(fit->basis.shape.rank);
}

static void load(fs_nmf_fit *fit, int64_t first, int64_t last, fs_array data, double scale, fs_array activations,
                 double activation_scale) {
    for (int64_t p = first; p < last; p++) {
        fs_load_panel(&data, p * FS_PANEL, fit->basis.shape.bands, scale, data_of(fit, p));
        fs_load_panel(&activations, p * FS_PANEL, fit->basis.shape.rank, activation_scale, activations_of(fit, p));
    }
}

/* Rows of the padded rank: one for each band, then the activations' sums or their products with each other. */
static size_t statistics_count(fs_nmf_shape shape) {
    return (shape.bands + (size_t)(shape.solver == FS_KL_UPDATES ? 1 : shape.rank)) * fs_padded_rank(shape.rank);
}

static void add_sums(const fs_line *activations, int rank, int64_t panels, double *sums) {
    for (int k = 0; k < rank; k++) {
        fs_line sum = {0};
        for (int64_t p = 0; p < panels; p++)
            FS_HALVES(h) sum.half[h] += activations[p * fs_panel_step(rank) + k].half[h];
        sums[k] += vf_sum(sum.half[0] + sum.half[1]);
    }
}

/* A small panel is done before the processor sees for itself that the next one is wanted. */
FS_INLINE void prefetch(const fs_line *panel, int lines) {
    for (size_t at = 0; at < (size_t)fs_least(lines * sizeof *panel, 4096); at += FS_ALIGNMENT)
        __builtin_prefetch((const char *)panel + at);
}

/* The products of the activations with data / model, a few bands at a time so that the ratios stay in cache. */
static void add_ratio_products(const fs_nmf_basis *basis, const fs_line *data, const fs_line *activations,
                               int64_t panels, fs_line *ratios, double *sums) {
    const int rank = basis->shape.rank, bands = basis->shape.bands;
    for (int band = 0; band < bands;) {
        const fs_packed slab = fs_rows_from(&basis->synthesis, band, SLAB_BANDS);
        for (int64_t p = 0; p < panels; p++) {
            const fs_line *given = data + p * fs_panel_step(bands) + band;
            if (bands > 8 * SLAB_BANDS) prefetch(given + slab.rows, slab.rows);
            fs_ratios(&slab, given, activations + p * fs_panel_step(rank), ratios + p * fs_panel_step(slab.rows));
        }
        fs_add_products(ratios, slab.rows, activations, rank, panels, sums + band * fs_padded_rank(rank));
        band += slab.rows;
    }
}

static void sweep(fs_nmf_fit *fit, int64_t first, int64_t last, double *statistics, void *work) {
    const fs_nmf_shape shape = fit->basis.shape;
    const workspace space = workspace_on(work, shape);
    const bool divergence = shape.solver == FS_KL_UPDATES;
    double *own = statistics + shape.bands * fs_padded_rank(shape.rank);
    const fs_float_mode mode = fs_flush_subnormals();
    for (int64_t start = first, panels; start < last; start += panels) {
        const int64_t groups = (last - start + GROUP_PANELS - 1) / GROUP_PANELS;
        panels = (last - start) / groups;
        for (int64_t p = 0; p < panels; p++) {
            prefetch(activations_of(fit, start + p + 1), shape.rank);
            prefetch(data_of(fit, start + p + 1), shape.bands);
            fs_improve(&fit->basis, data_of(fit, start + p), activations_of(fit, start + p), 1, space.spare);
        }
        const fs_line *activations = activations_of(fit, start);
        if (divergence) {
            add_ratio_products(&fit->basis, data_of(fit, start), activations, panels, space.bands, statistics);
            add_sums(activations, shape.rank, panels, own);
        } else {
            fs_add_products(data_of(fit, start), shape.bands, activations, shape.rank, panels, statistics);
            fs_add_products(activations, shape.rank, activations, shape.rank, panels, own);
        }
    }
    fs_restore_float_mode(mode);
}

/* The update of the activations with the two factors' roles exchanged: a band in each lane. */
static void update(fs_nmf_fit *fit, double *statistics, int64_t parts, size_t step, void *work) {
    const fs_nmf_shape shape = fit->basis.shape;
    for (int64_t part = 1; part < parts; part++)
        for (size_t i = 0, count = statistics_count(shape); i < count; i++)
            statistics[i] += statistics[part * step + i];
    const workspace space = workspace_on(work, shape);
    const size_t padded = fs_padded_rank(shape.rank);
    const fs_array by_band = {statistics, FS_FLOAT64, shape.bands, padded * sizeof(double), sizeof(double)};
    const double *own = statistics + shape.bands * padded;
    const fs_float_mode mode = fs_flush_subnormals();
    if (shape.solver != FS_KL_UPDATES) fs_set_gram(&fit->gram, shape.solver, own, fit->basis.scratch);
    for (int p = 0; p < fs_count_panels(shape.bands); p++) {
        fs_line *components = fit->basis.panels + p * fs_panel_step(shape.rank), *projected = space.activations;
        fs_load_panel(&by_band, p * FS_PANEL, shape.rank, 1, projected);
        if (shape.solver != FS_KL_UPDATES)
            fs_euclidean_step(&fit->gram, shape.solver, projected, components, space.spare);
        else
            for (int k = 0; k < shape.rank; k++)
                FS_HALVES(h) components[k].half[h] *= projected[k].half[h] / ((float)own[k] + FS_NMF_TINY);
    }
    fs_refresh_basis(&fit->basis);
    fs_restore_float_mode(mode);
}

FS_INLINE vf divergence_of(vf value, vf model) {
    return value * vf_log((value + FS_NMF_TINY) / (model + FS_NMF_TINY)) + (model - value);
}

static double loss(const fs_nmf_fit *fit, int64_t first, int64_t last, void *work) {
    const fs_nmf_shape shape = fit->basis.shape;
    fs_line *model = workspace_on(work, shape).bands;
    const fs_float_mode mode = fs_flush_subnormals();
    double total = 0;
    for (int64_t p = first; p < last; p++) {
        const fs_line *data = data_of(fit, p);
        fs_multiply(&fit->basis.synthesis, activations_of(fit, p), model);
        fs_line sum = {0};
        for (int band = 0; band < shape.bands; band++) FS_HALVES(h) {
                const vf value = data[band].half[h], error = model[band].half[h] - value;
                if (shape.solver == FS_KL_UPDATES) sum.half[h] += divergence_of(value, model[band].half[h]);
                else sum.half[h] += error * error;
            }
        total += vf_sum(sum.half[0] + sum.half[1]);
    }
    fs_restore_float_mode(mode);
    return shape.solver == FS_KL_UPDATES ? total : total / 2;
}

static void read_factors(const fs_nmf_fit *fit, float *components, float *activations) {
    const size_t rank = fit->basis.shape.rank, bands = fit->basis.shape.bands;
    for (size_t k = 0; components && k < rank; k++)
        for (size_t band = 0; band < bands; band++) components[k * bands + band] = fit->basis.by_band[band * rank + k];
    for (int64_t row = 0; activations && row < fit->rows; row += FS_PANEL)
        fs_store_panel(activations_of(fit, row / FS_PANEL), (int)fs_least(FS_PANEL, fit->rows - row), (int)rank,
                       activations + row * rank);
}

const fs_nmf_kernels FS_TARGETED(fs_nmf) = {
    .panel = FS_PANEL,
    .work_bytes = work_bytes,
    .basis_bytes = basis_bytes,
    .basis = build_basis,
    .transform = transform,
    .correlate = correlate,
    .project = project,
    .fit_bytes = fit_bytes,
    .fit = build_fit,
    .load = load,
    .statistics_count = statistics_count,
    .sweep = sweep,
    .update = update,
    .loss = loss,
    .read = read_factors,
};
