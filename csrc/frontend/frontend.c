/* From bands to finished rows, and the loop over a recording. */
#include <float.h>

#include "frontend/plan.h"
#include "simd_math.h"

typedef struct {
    fs_tile tile;
    fs_line *bands; /* a panel for each warp */
    fs_line *values, *spare;
    /* Rows of statics for a block of frames and its halo: a sheet for each warp, then one for each order of deltas. */
    float *sheets;
    size_t sheet_step;
} workspace;

/* Frames whose deltas are taken at once. With its halo, which is computed twice, a block fills whole panels. */
static int64_t block_frames(const fs_frontend_plan *plan) {
    return fs_round_up(512 + 32 * plan->halo, FS_PANEL) - 2 * plan->halo;
}

static workspace take_workspace(fs_arena *arena, const fs_frontend_plan *plan, int64_t count) {
    const fs_frontend_settings *s = &plan->settings;
    workspace space = {.tile = fs_take_tile(arena, plan)};
    space.bands = FS_TAKE(arena, fs_line, s->warp_count * (plan->energies + s->bands));
    space.values = FS_TAKE(arena, fs_line, plan->statics);
    space.spare = FS_TAKE(arena, fs_line, fs_spare_lines(plan->basis.shape));
    space.sheet_step = (fs_least(count, block_frames(plan)) + 2 * plan->halo) * plan->statics + FS_LANES;
    if (plan->halo) space.sheets = FS_TAKE(arena, float, (s->warp_count + s->delta_order) * space.sheet_step);
    return space;
}

static size_t work_bytes(const fs_frontend_plan *plan, int64_t count) {
    fs_arena arena = {0};
    take_workspace(&arena, plan, count);
    return fs_arena_bytes(&arena);
}

static bool all_finite(const fs_line *panel, int lines) {
    vi good = vi_splat(-1);
    for (int i = 0; i < lines; i++) FS_HALVES(h) good &= vf_abs(panel[i].half[h]) <= FLT_MAX;
    return !vi_bits(~good);
}

static void take_logs(const fs_frontend_settings *s, fs_line *panel, int lines) {
    const vf least = vf_splat(s->floor > FLT_MIN ? (float)s->floor : FLT_MIN);
    const float unit = s->decibels ? 4.342944819f : 1;
    for (int i = 0; s->log && i < lines; i++)
        FS_HALVES(h) panel[i].half[h] = unit * vf_log(vf_max(panel[i].half[h], least));
}

/* Turns a panel of energy and bands, which it overwrites, into one of statics. */
static const fs_line *describe(const fs_frontend_plan *plan, fs_line *measured, const workspace *space) {
    const fs_frontend_settings *s = &plan->settings;
    fs_line *bands = measured + plan->energies, *values = space->values + plan->energies;
    if (s->features != FS_ACTIVATIONS) take_logs(s, measured, plan->energies + s->bands);
    if (s->features == FS_BANDS) return measured;
    if (plan->energies) space->values[0] = measured[0];
    if (s->features == FS_CEPSTRA) {
        fs_multiply(&plan->cosines, bands, values);
        return space->values;
    }
    const float floor = (float)s->floor;
    const bool square_root = s->square_root;
    for (int band = 0, count = s->bands; band < count; band++) FS_HALVES(h) {
            const vf power = vf_max(bands[band].half[h], (vf){0});
            bands[band].half[h] = (square_root ? vf_sqrt(power) : power) + floor;
        }
    fs_activations(&plan->basis, bands, values, s->iterations, space->spare);
    take_logs(s, space->values, plan->statics);
    return space->values;
}

/* Writes the statics of frames [first, last) as rows. */
static bool write_statics(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first, int64_t last,
                          float *rows, size_t warp_step, const workspace *space) {
    const int lines = plan->energies + plan->settings.bands, warps = input->bands ? 1 : plan->settings.warp_count;
    for (int64_t frame = first; frame < last; frame += FS_PANEL, rows += FS_PANEL * plan->statics) {
        const int count = (int)fs_least(FS_PANEL, last - frame);
        if (input->bands) fs_load_panel(&input->values, frame, lines, 1, space->bands);
        else
            for (int h = 0; h < 2; h++) {
                const int lanes = (int)fs_least(FS_LANES, count - h * FS_LANES);
                if (lanes > 0)
                    fs_measure_bands(plan, input, frame + h * FS_LANES, lanes, &space->tile, space->bands, h);
                else
                    for (int i = 0; i < warps * lines; i++) space->bands[i].half[h] = (vf){0};
            }
        if (!all_finite(space->bands, warps * lines)) return false;
        for (int warp = 0; warp < warps; warp++)
            fs_store_panel(describe(plan, space->bands + warp * lines, space), count, plan->statics,
                           rows + warp * warp_step);
    }
    return true;
}

/* Rows [from, to) are real: copy the outermost over the rest of [0, rows). */
static void repeat_edges(float *sheet, size_t width, int64_t from, int64_t to, int64_t rows) {
    for (int64_t row = 0; row < from; row++) memcpy(sheet + row * width, sheet + from * width, width * sizeof(float));
    for (int64_t row = to; row < rows; row++)
        memcpy(sheet + row * width, sheet + (to - 1) * width, width * sizeof(float));
}

/* The least-squares slope through `window` rows on either side. Rows lie end to end, so their width does not matter. */
FS_INLINE void take_slopes(const float *values, size_t count, ptrdiff_t width, int window, float *slopes) {
    const float scale = 3.0f / (window * (window + 1) * (2 * window + 1));
    for (size_t i = 0; i < count; i += FS_LANES) {
        vf sum = vf_load(values + i + width) - vf_load(values + i - width);
        for (int k = 2; k <= window; k++)
            sum += (float)k * (vf_load(values + i + k * width) - vf_load(values + i - k * width));
        vf_store(slopes + i, sum * scale);
    }
}

/* Writes `count` rows of statics and deltas, from a sheet whose rows [from, to) are filled. */
static void write_rows(const fs_frontend_plan *plan, float *statics, int64_t from, int64_t to, int64_t count,
                       float *out, const workspace *space) {
    const int orders = plan->settings.delta_order, window = plan->settings.delta_window, width = plan->statics;
    const int64_t rows = count + 2 * plan->halo;
    float *deltas = space->sheets + plan->settings.warp_count * space->sheet_step, *sheet = statics;
    for (int order = 1; order <= orders; order++) {
        float *next = deltas + (order - 1) * space->sheet_step;
        const size_t margin = (size_t)order * window * width, values = rows * width - 2 * margin;
        repeat_edges(sheet, width, from, to, rows);
        if (window == 2) take_slopes(sheet + margin, values, width, 2, next + margin);
        else take_slopes(sheet + margin, values, width, window, next + margin);
        sheet = next;
    }
    /* A copy by whole vectors spills into the next part, which is written after it. */
    const float *safe_end = out + count * (orders + 1) * width;
    const ptrdiff_t padded = fs_round_up(width, FS_LANES);
    for (size_t at = (size_t)plan->halo * width, step = space->sheet_step; out < safe_end; at += width) {
        for (int order = 0; order <= orders; order++, out += width) {
            const float *part = (order ? deltas + (order - 1) * step : statics) + at;
            if (safe_end - out < padded) memcpy(out, part, width * sizeof(float));
            else
                for (int i = 0; i < width; i += FS_LANES) vf_store(out + i, vf_load(part + i));
        }
    }
}

static int width(const fs_frontend_plan *plan) { return plan->statics * (1 + plan->settings.delta_order); }

static bool write_blocks(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first, int64_t last,
                         float *out, size_t warp_step, const workspace *space) {
    for (int64_t count; first < last; first += count, out += count * width(plan)) {
        count = fs_least(block_frames(plan), last - first);
        const int64_t top = first - plan->halo, from = fs_most(top, 0),
                      to = fs_least(first + count + plan->halo, input->frames);
        if (!write_statics(plan, input, from, to, space->sheets + (from - top) * plan->statics, space->sheet_step,
                           space))
            return false;
        for (int warp = 0; warp < (input->bands ? 1 : plan->settings.warp_count); warp++)
            write_rows(plan, space->sheets + warp * space->sheet_step, from - top, to - top, count,
                       out + warp * warp_step, space);
    }
    return true;
}

static bool run(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first, int64_t count, float *out,
                size_t warp_step, void *work) {
    fs_arena arena = fs_arena_on(work);
    const workspace space = take_workspace(&arena, plan, count);
    const fs_float_mode mode = fs_flush_subnormals();
    const bool good =
        (plan->halo ? write_blocks : write_statics)(plan, input, first, first + count, out, warp_step, &space);
    fs_restore_float_mode(mode);
    return good;
}

static int offset(const fs_frontend_plan *plan) { return plan->offset; }

static int64_t count_within(int64_t samples, int length, int shift) {
    return samples < length ? 0 : 1 + (samples - length) / shift;
}

static int64_t count_frames(const fs_frontend_plan *plan, int64_t samples) {
    const fs_frontend_settings *s = &plan->settings;
    if (samples == 0) return 0;
    if (s->edges == FS_CENTER) return count_within(samples, s->fft_size % 2, s->frame_shift);
    if (s->edges == FS_PAD) samples = fs_most(samples + s->frame_shift - 1, s->frame_length);
    return count_within(samples, s->frame_length, s->frame_shift);
}

static int64_t count_ready(const fs_frontend_plan *plan, int64_t samples) {
    const int reach = plan->offset + plan->settings.frame_length + plan->after;
    return fs_most(0, count_within(samples, reach, plan->settings.frame_shift) - plan->halo);
}

static int64_t first_needed(const fs_frontend_plan *plan, int64_t frame) {
    return fs_most(0, (frame - plan->halo) * plan->settings.frame_shift + plan->offset - plan->before);
}

const fs_frontend_kernels FS_TARGETED(fs_frontend) = {
    .plan_bytes = fs_plan_bytes,
    .plan = fs_build_plan,
    .width = width,
    .offset = offset,
    .count_frames = count_frames,
    .count_ready = count_ready,
    .first_needed = first_needed,
    .to_floats = fs_to_floats,
    .work_bytes = work_bytes,
    .run = run,
    .resample = fs_resample,
};
