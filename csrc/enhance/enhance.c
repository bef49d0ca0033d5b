/* A span's frames lie in panels. Arrays over time are whole panels too; the frames past the span's end are silent. */
#include "enhance/enhance.h"

#include "nmf/panel.h"
#include "simd_math.h"

#define TINY 1e-12f      /* this and the other powers are relative to the loudest frame */
#define SILENT 1e-9f     /* a frame under this is digital silence, and says nothing of the noise */
#define MASKED 1e-6f     /* a band under this has no contrast */
#define SPEECH 3e-3f     /* a frame at this level counts half in the mean */
#define QUIET_SHARE 0.2f /* of the frames, which are taken as noise */
#define SUSTAIN 6        /* frames; a click is shorter */

typedef struct {
    const fs_enhancer *e;
    int bands;
    ptrdiff_t count, tiles, row; /* of the span: frames, vectors of them, and floats in a row of `series` */
    fs_packed synthesis, analysis, mixing, projection;
    fs_line *powers, *logs; /* panels x bands */
    vf *level, *scratch;    /* over time */
    float *series, *noise;
    fs_line *magnitudes, *fitted, *activations, *context, *results; /* one panel each */
} work;

#define EACH_TILE(w, tile) for (ptrdiff_t tile = 0; tile < (w)->tiles; tile++)
#define EACH_BAND(w, band) for (int band = 0; band < (w)->bands; band++)
#define AT(w, panels, tile, band) (panels)[(tile) / 2 * (w)->bands + (band)].half[(tile) % 2]

static void set_count(work *w, ptrdiff_t count) {
    w->count = count;
    w->tiles = (ptrdiff_t)fs_round_up(count, FS_PANEL) / FS_LANES;
    w->row = w->tiles * FS_LANES + FS_PANEL + 2 * w->e->reach;
}

static size_t lay_out(work *w, void *memory, const fs_enhancer *e, ptrdiff_t longest) {
    fs_arena arena = fs_arena_on(memory);
    int bands = e->bands, values = e->filters * e->statics;
    *w = (work){.e = e, .bands = bands};
    set_count(w, longest);
    if (e->rank) w->synthesis = fs_take_packed(&arena, bands, e->rank);
    if (e->rank) w->analysis = fs_take_packed(&arena, e->rank, bands);
    w->mixing = fs_take_packed(&arena, e->statics, bands + e->rank);
    if (e->projection) w->projection = fs_take_packed(&arena, e->outputs, values);
    w->powers = FS_TAKE(&arena, fs_line, w->tiles / 2 * bands);
    w->logs = FS_TAKE(&arena, fs_line, w->tiles / 2 * bands);
    w->level = FS_TAKE(&arena, vf, w->tiles);
    w->scratch = FS_TAKE(&arena, vf, w->tiles);
    w->series = FS_TAKE(&arena, float, w->row * e->statics);
    w->noise = FS_TAKE(&arena, float, bands);
    w->magnitudes = FS_TAKE(&arena, fs_line, bands);
    w->fitted = FS_TAKE(&arena, fs_line, bands + e->rank);
    w->activations = FS_TAKE(&arena, fs_line, e->rank);
    w->context = FS_TAKE(&arena, fs_line, values);
    w->results = FS_TAKE(&arena, fs_line, values + e->rank);
    return fs_arena_bytes(&arena);
}

static size_t workspace_bytes(const fs_enhancer *e, ptrdiff_t longest_span) {
    work w;
    return lay_out(&w, NULL, e, longest_span);
}

FS_INLINE vf only_where(vi mask, vf x) { return (vf)(mask & (vi)x); }

/* Makes the loudest frame's mean power 1. */
static void scale_to_peak(work *w) {
    vf peak = vf_splat(1e-30f);
    EACH_TILE(w, tile) {
        vf sum = {0};
        EACH_BAND(w, band) sum += AT(w, w->powers, tile, band);
        w->level[tile] = only_where(vi_lanes() < (int32_t)(w->count - tile * FS_LANES), sum / (float)w->bands);
        peak = vf_max(w->level[tile], peak);
    }
    float scale = 1 / vf_largest(peak);
    EACH_TILE(w, tile) w->level[tile] *= scale;
    vf *powers = (vf *)w->powers;
    for (ptrdiff_t i = 0; i < w->tiles * w->bands; i++) powers[i] = vf_max(powers[i] * scale, vf_splat(TINY));
}

static float count_under(const work *w, const vf *values, float limit) {
    vf count = {0};
    EACH_TILE(w, tile) count += only_where(values[tile] <= limit, vf_splat(1));
    return vf_sum(count);
}

/* The noise is the mean of the frames whose bands have the least geometric mean. */
static void find_noise(work *w) {
    vf *loudness = w->scratch;
    EACH_TILE(w, tile) {
        vf sum = {0};
        EACH_BAND(w, band) sum += AT(w, w->logs, tile, band) = vf_log(AT(w, w->powers, tile, band));
        loudness[tile] = vf_select(w->level[tile] > SILENT, sum / (float)w->bands, vf_splat(2));
    }
    float low = -31, high = 1, wanted = QUIET_SHARE * count_under(w, loudness, high);
    for (int step = 0; step < 22; step++) {
        float middle = (low + high) / 2;
        *(count_under(w, loudness, middle) < wanted ? &low : &high) = middle;
    }
    float count = count_under(w, loudness, high);
    EACH_BAND(w, band) {
        vf sum = {0};
        EACH_TILE(w, tile) sum += only_where(loudness[tile] <= high, AT(w, w->powers, tile, band));
        w->noise[band] = count ? vf_sum(sum) / count : TINY;
    }
}

/* The most by which the bands' log powers stay over the noise's, on average, for SUSTAIN frames on end. */
static float find_contrast(work *w) {
    vf *noise = (vf *)w->fitted;
    EACH_BAND(w, band) noise[band] = vf_log(vf_splat(w->noise[band] + MASKED));
    EACH_TILE(w, tile) {
        vf sum = {0};
        EACH_BAND(w, band) sum += vf_max(AT(w, w->logs, tile, band) - noise[band], vf_splat(0));
        w->scratch[tile] = sum / (float)w->bands;
    }
    float *excess = (float *)w->scratch, best = 0;
    for (ptrdiff_t t = 0; t + SUSTAIN <= w->count; t++) {
        float least = excess[t];
        for (int i = 1; i < SUSTAIN; i++) least = excess[t + i] < least ? excess[t + i] : least;
        best = least > best ? least : best;
    }
    return best;
}

/* Explains a panel's magnitudes as the speech bases plus the noise's, which are fixed, and keeps the speech's share.
 * These are the updates for the Kullback-Leibler divergence, with the noise added to the model. */
static void separate(work *w, fs_line *powers) {
    const fs_enhancer *e = w->e;
    fs_line *magnitudes = w->magnitudes, *speech = w->fitted, *activations = w->activations, total = {0};
    EACH_BAND(w, band) FS_HALVES(h) total.half[h] += magnitudes[band].half[h] = vf_sqrt(powers[band].half[h]);
    for (int k = 0; k < e->rank; k++) FS_HALVES(h) activations[k].half[h] = total.half[h] / (float)e->rank;
    fs_multiply(&w->synthesis, activations, speech);
    for (int update = 0; update < e->updates; update++) {
        EACH_BAND(w, band) FS_HALVES(h) {
            speech[band].half[h] = magnitudes[band].half[h] / (speech[band].half[h] + w->noise[band]);
        }
        fs_multiply(&w->analysis, speech, w->results);
        for (int k = 0; k < e->rank; k++) FS_HALVES(h) activations[k].half[h] *= w->results[k].half[h];
        fs_multiply(&w->synthesis, activations, speech);
    }
    EACH_BAND(w, band) FS_HALVES(h) {
        vf fitted = speech[band].half[h] + w->noise[band];
        vf gain = vf_max(speech[band].half[h] / fitted, vf_splat(e->least_gain));
        /* Halfway to the fitted spectrum, which has less of the harmonics and of the noise's flutter. */
        powers[band].half[h] = magnitudes[band].half[h] * fitted * gain * gain;
    }
}

FS_INLINE float *series_of(const work *w, int value) { return w->series + value * w->row + w->e->reach; }

static void find_statics(work *w, ptrdiff_t panel) {
    const fs_enhancer *e = w->e;
    fs_line *logs = w->fitted, *activations = logs + w->bands;
    EACH_BAND(w, band) FS_HALVES(h) {
        vf power = w->powers[panel * w->bands + band].half[h] + e->floor;
        logs[band].half[h] = vf_log(power);
        w->magnitudes[band].half[h] = vf_sqrt(power);
    }
    /* One update from a flat start: further ones drive activations toward zero, which suits no Gaussian. */
    if (e->rank) fs_multiply(&w->analysis, w->magnitudes, activations);
    for (int k = 0; k < e->rank; k++) FS_HALVES(h) activations[k].half[h] = 2 * vf_log(activations[k].half[h] + TINY);
    fs_multiply(&w->mixing, logs, w->results);
    for (int s = 0; s < e->statics; s++) memcpy(series_of(w, s) + panel * FS_PANEL, w->results + s, sizeof(fs_line));
}

/* Also repeats the first and last frames past the ends. */
static void remove_mean(work *w) {
    vf *weights = w->scratch, total = vf_splat(TINY);
    EACH_TILE(w, tile) total += weights[tile] = w->level[tile] / (w->level[tile] + SPEECH);
    for (int s = 0; s < w->e->statics; s++) {
        float *row = series_of(w, s);
        vf sum = {0};
        EACH_TILE(w, tile) sum += weights[tile] * vf_load(row + tile * FS_LANES);
        float removed = w->e->mean_share * vf_sum(sum) / vf_sum(total);
        EACH_TILE(w, tile) vf_store(row + tile * FS_LANES, vf_load(row + tile * FS_LANES) - removed);
        const float first = row[0], last = row[w->count - 1];
        for (ptrdiff_t t = -w->e->reach; t < 0; t++) row[t] = first;
        for (ptrdiff_t t = w->count; t < w->row - w->e->reach; t++) row[t] = last;
    }
}

/* The features of the panel of frames that starts at `from`. */
static const fs_line *find_features(work *w, ptrdiff_t from) {
    const fs_enhancer *e = w->e;
    const float *tap = e->taps;
    memset(w->context, 0, sizeof(fs_line) * (size_t)(e->filters * e->statics));
    for (int filter = 0; filter < e->filters; filter++) {
        for (ptrdiff_t t = from - e->reach; t <= from + e->reach; t++) {
            const float weight = *tap++;
            for (int s = 0; weight && s < e->statics; s++) FS_HALVES(h) {
                w->context[filter * e->statics + s].half[h] += weight * vf_load(series_of(w, s) + t + h * FS_LANES);
            }
        }
    }
    if (e->projection) fs_multiply(&w->projection, w->context, w->results);
    return e->projection ? w->results : w->context;
}

static void write_span(work *w, ptrdiff_t from, ptrdiff_t count, float *features, float *levels) {
    const fs_enhancer *e = w->e;
    if (e->rank) {
        EACH_BAND(w, band) w->noise[band] = e->noise_scale * vf_sqrt(vf_splat(w->noise[band]))[0];
        for (ptrdiff_t panel = 0; panel < w->tiles / 2; panel++) separate(w, w->powers + panel * w->bands);
        scale_to_peak(w);
    }
    for (ptrdiff_t panel = 0; panel < w->tiles / 2; panel++) find_statics(w, panel);
    remove_mean(w);
    for (ptrdiff_t t = 0; t < count; t += FS_PANEL) {
        int frames = (int)fs_least(FS_PANEL, count - t);
        fs_store_panel(find_features(w, from + t), frames, e->outputs, features + t * e->outputs);
    }
    memcpy(levels, (float *)w->level + from, sizeof(float) * (size_t)count);
}

static void describe(const fs_enhancer *e, const float *powers, ptrdiff_t stride, const fs_span *spans, ptrdiff_t count,
                     fs_description out, void *workspace) {
    ptrdiff_t longest = 0;
    for (ptrdiff_t i = 0; i < count; i++) longest = fs_most(longest, spans[i].stop - spans[i].start);
    work w;
    lay_out(&w, workspace, e, longest);
    if (e->rank) fs_pack(&w.synthesis, e->bases, 1, e->bands, NULL);
    if (e->rank) fs_pack(&w.analysis, e->bases, e->bands, 1, NULL);
    fs_pack(&w.mixing, e->mixing, w.mixing.columns, 1, NULL);
    if (e->projection) fs_pack(&w.projection, e->projection, w.projection.columns, 1, NULL);

    fs_float_mode mode = fs_flush_subnormals();
    for (const fs_span *span = spans; span < spans + count; span++) {
        fs_array rows = {
            .data = powers, .type = FS_FLOAT32, .rows = span->stop, .row_step = 4 * stride, .column_step = 4};
        set_count(&w, span->stop - span->start);
        for (ptrdiff_t panel = 0; panel < w.tiles / 2; panel++) {
            fs_load_panel(&rows, span->start + panel * FS_PANEL, e->bands, 1, w.powers + panel * e->bands);
        }
        scale_to_peak(&w);
        find_noise(&w);
        *out.contrasts++ = find_contrast(&w);
        ptrdiff_t written = span->last - span->first;
        if (!written) continue;
        write_span(&w, span->first - span->start, written, out.features, out.levels);
        out.features += written * e->outputs;
        out.levels += written;
    }
    fs_restore_float_mode(mode);
}

const fs_enhance_kernels FS_TARGETED(fs_enhance) = {workspace_bytes, describe};
