/* From samples to mel bands, for one tile of FS_LANES frames. */
#include <math.h>

#include "frontend/plan.h"

/* The filter gives this many samples at a time, so it reads and writes a little past those that are wanted. */
enum { STRIP_VECTORS = 4, STRIP = STRIP_VECTORS * FS_LANES };

/* Samples from one lane's frame to the next in `filtered`. Frames that overlap share their samples. */
static int lane_step(const fs_frontend_plan *plan) { return (int)fs_least(plan->settings.frame_shift, plan->length); }

fs_tile fs_take_tile(fs_arena *arena, const fs_frontend_plan *plan) {
    const size_t span = (size_t)(FS_LANES - 1) * lane_step(plan) + plan->length + STRIP;
    const size_t frames = (2 * (size_t)plan->fft.points + FS_LANES) * FS_LANES,
                 power = (plan->fft.size / 2 + 1) * FS_LANES;
    fs_tile tile = {.raw = FS_TAKE(arena, float, fs_most(frames, span + plan->before + plan->after))};
    tile.filtered = FS_TAKE(arena, float, fs_most(power, span));
    tile.frames = (vf *)tile.raw, tile.power = (vf *)tile.filtered;
    return tile;
}

/* A constant step lets the compiler use vectors. */
#define CONVERT(type, step, scale)                                    \
    for (int64_t i = 0; i < count; i++) {                             \
        type sample;                                                  \
        memcpy(&sample, from + i * (ptrdiff_t)(step), sizeof sample); \
        to[i] = (float)sample * (scale);                              \
    }
#define CONVERT_ANY_STEP(type, scale)                                         \
    if (step == sizeof(type)) CONVERT(type, sizeof(type), scale)              \
    else if (step == 2 * sizeof(type)) CONVERT(type, 2 * sizeof(type), scale) \
    else CONVERT(type, step, scale)

static void convert(const fs_array *audio, int64_t first, int64_t count, float *restrict to) {
    const ptrdiff_t step = audio->row_step;
    const char *restrict from = (const char *)audio->data + first * step;
    switch (audio->type) {
    case FS_FLOAT32: CONVERT_ANY_STEP(float, 1) break;
    case FS_FLOAT64: CONVERT_ANY_STEP(double, 1) break;
    case FS_INT16: CONVERT_ANY_STEP(int16_t, 1.0f / 32768) break;
    }
}

bool fs_to_floats(fs_array audio, float *samples) {
    convert(&audio, 0, audio.rows, samples);
    int bad = 0;
    for (int64_t i = 0; i < audio.rows; i++) bad |= !(fabsf(samples[i]) <= 0x1p31f);
    return !bad;
}

/* Rows [first, first + count) as floats, with zeros outside the audio: in place if they can be, or else in `room`. */
static const float *read_samples(const fs_array *audio, int64_t first, int count, float *room) {
    const int64_t from = fs_most(first, 0), to = fs_least(first + count, audio->rows);
    if (to - from == count && audio->type == FS_FLOAT32 && audio->row_step == 4 && (uintptr_t)audio->data % 4 == 0)
        return (const float *)audio->data + first;
    if (to - from < count) memset(room, 0, count * sizeof *room);
    if (to > from) convert(audio, from, to - from, room + (from - first));
    return room;
}

static void filter(const fs_frontend_plan *plan, const float *raw, int count, float *filtered) {
    const float *taps = plan->taps, earliest = taps[0];
    const int tap_count = plan->before + 1 + plan->after;
    if (plan->after == 0) {
        for (int i = 0; i < count; i += FS_LANES)
            vf_store(filtered + i, vf_load(raw + i + 1) + earliest * vf_load(raw + i));
        return;
    }
    for (int i = 0; i < count; i += STRIP) {
        vf sums[STRIP_VECTORS] = {0};
        for (int tap = 0; tap < tap_count; tap++)
            FS_UNROLL for (int v = 0; v < STRIP_VECTORS; v++)
                sums[v] += taps[tap] * vf_load(raw + i + tap + v * FS_LANES);
        FS_UNROLL for (int v = 0; v < STRIP_VECTORS; v++) vf_store(filtered + i + v * FS_LANES, sums[v]);
    }
}

FS_INLINE vf weight(vf value, bool squares) {
    if (squares) return value;
    return vf_splat(1);
}

/* The sum of (x - centre), or of its square. */
FS_INLINE float sum_about(const float *x, int count, float centre, bool squares) {
    vf sums[2] = {0};
    int i = 0;
    for (; i + 2 * FS_LANES <= count; i += 2 * FS_LANES) FS_HALVES(h) {
            const vf value = vf_load(x + i + h * FS_LANES) - centre;
            sums[h] += value * weight(value, squares);
        }
    for (; i < count; i += FS_LANES) {
        const vf value = vf_select(vi_lanes() < count - i, vf_load(x + i) - centre, (vf){0});
        sums[0] += value * weight(value, squares);
    }
    return vf_sum(sums[0] + sums[1]);
}

typedef struct {
    float means[FS_LANES], energies[FS_LANES];
} levels;

/* Filters the samples of `count` overlapping frames into their place in the tile, from `lane` on. */
static void stage(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t frame, int count, int lane,
                  const fs_tile *tile, levels *found) {
    const fs_frontend_settings *s = &plan->settings;
    const int step = lane_step(plan), span = (count - 1) * step + plan->length;
    const int64_t start = frame * s->frame_shift + plan->offset, left = input->origin + input->values.rows - start;
    const float *raw = read_samples(&input->values, start - input->origin - plan->before,
                                    plan->before + span + plan->after + STRIP, tile->raw);
    float *filtered = tile->filtered + lane * step;
    filter(plan, raw, span, filtered);
    /* The padding is silent: the filter does not ring into it. */
    if (start < 0) memset(filtered, 0, fs_least(-start, span) * sizeof(float));
    if (left < span) memset(filtered + fs_most(left, 0), 0, (span - fs_most(left, 0)) * sizeof(float));

    raw += plan->before;
    for (int i = 0; s->remove_dc && i < count; i++)
        found->means[lane + i] = sum_about(raw + i * step, plan->length, 0, false) / plan->length;
    for (int i = 0; s->energy == FS_RAW_ENERGY && i < count; i++)
        found->energies[lane + i] = sum_about(raw + i * step, plan->length, found->means[lane + i], true);
}

/* The samples that the next tile adds, in as many steps as the loop below has. They may lie past the audio. */
typedef struct {
    uintptr_t address;
    ptrdiff_t step;
} upcoming;

static upcoming samples_after(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first) {
    const int64_t shift = plan->settings.frame_shift, size = input->values.row_step;
    const int64_t row = (first + FS_LANES - 1) * shift + plan->offset + plan->length + STRIP - input->origin;
    return (upcoming){(uintptr_t)input->values.data + row * size, FS_LANES * shift * size * 4 / plan->length};
}

/* Turns the frames from rows into lanes, and windows them. Writes up to FS_LANES vectors past the length. */
FS_INLINE void window_frames(const fs_frontend_plan *plan, const fs_tile *tile, vf dc, upcoming next) {
    const float *filtered = tile->filtered, *window = plan->window;
    const int length = plan->length, step = lane_step(plan);
    vf *frames = tile->frames;
    for (int i = 0; i < length; i += FS_LANES) {
        FS_UNROLL for (int q = 0; q < FS_LANES / 4; q++, next.address += next.step)
            __builtin_prefetch((const void *)next.address, 0, 2);
        vf columns[FS_LANES];
        fs_load_square(filtered + i, step, columns);
        FS_UNROLL for (int j = 0; j < FS_LANES; j++) frames[i + j] = (columns[j] - dc) * window[i + j];
    }
}

static void apply_bank(fs_filter_bank bank, int bands, const vf *power, fs_line *out, int half) {
    vf risen = {0};
    for (int band = 0; band <= bands; band++) {
        vf rising[2] = {0}, falling[2] = {risen};
        ptrdiff_t bin = bank.corners[band];
        const ptrdiff_t end = bank.corners[band + 1];
        for (; bin + 1 < end; bin += 2)
            FS_UNROLL for (int i = 0; i < 2; i++) {
                rising[i] += bank.slopes[bin + i].rising * power[bin + i];
                falling[i] += bank.slopes[bin + i].falling * power[bin + i];
            }
        if (bin < end) {
            rising[0] += bank.slopes[bin].rising * power[bin];
            falling[0] += bank.slopes[bin].falling * power[bin];
        }
        if (band > 0) out[band - 1].half[half] = falling[0] + falling[1];
        risen = rising[0] + rising[1];
    }
}

static vf add_up(const vf *power, int bins) {
    vf sums[4] = {0};
    int bin = 0;
    for (; bin + 4 <= bins; bin += 4)
        FS_UNROLL for (int i = 0; i < 4; i++) sums[i] += power[bin + i];
    for (; bin < bins; bin++) sums[0] += power[bin];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void fs_measure_bands(const fs_frontend_plan *plan, const fs_frontend_input *input, int64_t first, int count,
                      const fs_tile *tile, fs_line *panels, int half) {
    const fs_frontend_settings *s = &plan->settings;
    const int step = lane_step(plan), bins = s->fft_size / 2 + 1, together = step == s->frame_shift ? count : 1;
    levels found = {0};
    for (int lane = 0; lane < count; lane += together) stage(plan, input, first + lane, together, lane, tile, &found);
    memset(tile->filtered + (count - 1) * step + plan->length, 0,
           ((FS_LANES - count) * step + FS_LANES) * sizeof(float));
    const upcoming next = samples_after(plan, input, first);
    if (s->remove_dc) window_frames(plan, tile, vf_load(found.means) * plan->dc_gain, next);
    else window_frames(plan, tile, (vf){0}, next);

    vf *power = tile->power, energy = vf_load(found.energies) * (float)(s->gain * s->gain);
    fs_power_spectrum(&plan->fft, tile->frames, plan->length, power);
    if (s->energy == FS_SPECTRUM_ENERGY) energy = add_up(power, bins);
    if (s->magnitude)
        for (int bin = 0; bin < bins; bin++) power[bin] = vf_sqrt(power[bin]);
    for (int warp = 0; warp < s->warp_count; warp++, panels += plan->energies + s->bands) {
        if (plan->energies) panels->half[half] = energy;
        apply_bank(plan->banks[warp], s->bands, power, panels + plan->energies, half);
    }
}
