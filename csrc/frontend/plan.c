/* Builds the filter, the window, the mel triangles and the cosines. */
#include "frontend/plan.h"

#include <math.h>

#define LOW_PASS_SECONDS 0.004
/* A warp scales frequencies up to this share of the top one, and bends above it so that the top stays in place. */
#define WARP_KNEE 0.85

static double window_at(fs_window window, int i, int length) {
    const double symmetric = cos(2 * FS_PI * i / (length - 1));
    switch (window) {
    case FS_HAMMING: return 0.54 - 0.46 * symmetric;
    case FS_HANN: return 0.5 - 0.5 * cos(2 * FS_PI * i / length);
    case FS_POVEY: return pow(0.5 - 0.5 * symmetric, 0.85);
    default: return 1;
    }
}

/* A Hamming-windowed sinc, `distance` samples from its centre. */
static double low_pass_at(const fs_frontend_plan *plan, int distance) {
    const int reach = plan->after;
    const double share = 2 * plan->settings.low_pass_hz / plan->settings.sample_rate;
    if (distance < -reach || distance > reach) return 0;
    if (distance == 0) return reach ? share : 1;
    return sin(FS_PI * share * distance) / (FS_PI * distance) * window_at(FS_HAMMING, distance + reach, 2 * reach + 1);
}

/* Slaney's scale is linear below 1 kHz, which is mel 15, and takes 27 mels for each factor of 6.4 above. */
static double to_mel(fs_filters filters, double hz) {
    if (filters != FS_SLANEY_FILTERS) return 1127 * log1p(hz / 700);
    return hz < 1000 ? hz * 0.015 : 15 + 27 * log(hz / 1000) / log(6.4);
}

static double to_hz(fs_filters filters, double mel) {
    if (filters != FS_SLANEY_FILTERS) return 700 * expm1(mel / 1127);
    return mel < 15 ? mel / 0.015 : 1000 * pow(6.4, (mel - 15) / 27);
}

/* Where a corner of the triangles lies, in hertz. */
static double corner_at(const fs_frontend_settings *s, int corner, double warp) {
    const double low = to_mel(s->filters, s->low_hz), top = s->high_hz, knee = WARP_KNEE * top * fmin(1, warp);
    double hz = to_hz(s->filters, low + (to_mel(s->filters, top) - low) * corner / (s->bands + 1));
    hz = hz <= knee ? hz / warp : top - (top - hz) * (top - knee / warp) / (top - knee);
    if (s->filters != FS_ROUNDED_FILTERS) return hz;
    return floor((s->fft_size + 1) * hz / s->sample_rate + 1e-9) * (s->sample_rate / s->fft_size);
}

static double rise_at(fs_filters filters, double hz, double left, double right) {
    if (filters == FS_KALDI_FILTERS)
        hz = to_mel(filters, hz), left = to_mel(filters, left), right = to_mel(filters, right);
    return fmin(1, fmax(0, (hz - left) / (right - left)));
}

/* False if a triangle covers no bin. */
static bool fill_bank(const fs_frontend_settings *s, double warp, fs_filter_bank bank) {
    const double bin_hz = s->sample_rate / s->fft_size;
    double left = corner_at(s, 0, warp), right = corner_at(s, 1, warp), falling_height = 0, covered = 1;
    int bin = bank.corners[0] = (int)fs_least((int)ceil(left / bin_hz - 1e-9), s->fft_size / 2 + 1);
    for (int band = 0; band <= s->bands; band++) {
        const double next = corner_at(s, band + 2, warp),
                     height = s->filters == FS_SLANEY_FILTERS ? 2 / (next - left) : 1;
        double risen = 0;
        for (; bin <= s->fft_size / 2 && bin < right / bin_hz - 1e-9; bin++) {
            const double rise = rise_at(s->filters, bin * bin_hz, left, right);
            bank.slopes[bin] = (fs_slopes){(float)(rise * height), (float)((1 - rise) * falling_height)};
            risen += rise, covered += 1 - rise;
        }
        if (covered < 1e-6) return false;
        bank.corners[band + 1] = bin;
        left = right, right = next, falling_height = height, covered = risen;
    }
    return true;
}

/* The orthonormal DCT-II, liftered, without the row that the energy replaces. */
static void fill_cosines(fs_frontend_plan *plan, float *scratch) {
    const fs_frontend_settings *s = &plan->settings;
    for (int row = 0; row < plan->cosines.rows; row++) {
        const int k = s->first_cepstrum + s->cepstra - plan->cosines.rows + row;
        const double lift = s->lifter > 0 ? 1 + s->lifter / 2 * sin(FS_PI * (k + s->lifter_offset) / s->lifter) : 1;
        const double scale = lift * sqrt((k ? 2.0 : 1.0) / s->bands);
        for (int band = 0; band < s->bands; band++)
            scratch[row * s->bands + band] = (float)(scale * cos(FS_PI * k * (band + 0.5) / s->bands));
    }
    fs_pack(&plan->cosines, scratch, s->bands, 1, NULL);
}

static fs_frontend_plan take_plan(fs_arena *arena, const fs_frontend_settings *s) {
    fs_frontend_plan plan = {.settings = *s, .energies = s->energy != FS_NO_ENERGY};
    plan.settings.warp_count = s->warp_count ? s->warp_count : 1;
    plan.settings.warps = NULL, plan.settings.components = NULL;
    plan.length = (int)fs_least(s->frame_length, s->fft_size);
    plan.offset = s->edges == FS_CENTER ? (s->fft_size - plan.length) / 2 - s->fft_size / 2 : 0;
    plan.after = s->low_pass_hz > 0 ? (int)ceil(s->sample_rate * LOW_PASS_SECONDS / 2) : 0;
    plan.before = plan.after + 1;
    plan.halo = s->delta_order * s->delta_window;
    plan.taps = FS_TAKE(arena, float, plan.before + 1 + plan.after);
    plan.window = FS_TAKE(arena, float, fs_round_up(plan.length, FS_LANES));
    plan.fft = fs_take_fft(arena, s->fft_size);
    plan.banks = FS_TAKE(arena, fs_filter_bank, plan.settings.warp_count);
    for (int warp = 0; warp < plan.settings.warp_count; warp++) {
        fs_filter_bank bank = {.corners = FS_TAKE(arena, int, s->bands + 2)};
        bank.slopes = FS_TAKE(arena, fs_slopes, s->fft_size / 2 + 1);
        if (plan.banks) plan.banks[warp] = bank;
    }
    int values = s->bands;
    if (s->features == FS_CEPSTRA) {
        values = s->cepstra - (plan.energies && s->first_cepstrum == 0);
        if (values) plan.cosines = fs_take_packed(arena, values, s->bands);
    } else if (s->features == FS_ACTIVATIONS) {
        values = s->rank;
        plan.basis = fs_take_basis(arena, (fs_nmf_shape){s->rank, s->bands, s->solver});
    }
    plan.statics = plan.energies + values;
    return plan;
}

size_t fs_plan_bytes(const fs_frontend_settings *settings) {
    fs_arena arena = {0};
    FS_TAKE(&arena, fs_frontend_plan, 1);
    take_plan(&arena, settings);
    FS_TAKE(&arena, float, settings->cepstra * settings->bands);
    return fs_arena_bytes(&arena);
}

const fs_frontend_plan *fs_build_plan(const fs_frontend_settings *s, void *memory) {
    fs_arena arena = fs_arena_on(memory);
    fs_frontend_plan *plan = FS_TAKE(&arena, fs_frontend_plan, 1);
    *plan = take_plan(&arena, s);
    for (int i = -plan->before; i <= plan->after; i++)
        plan->dc_gain += plan->taps[plan->before + i] =
            (float)(low_pass_at(plan, i) - s->preemphasis * low_pass_at(plan, i + 1));
    /* The half undoes the factor of four in the FFT's powers. */
    for (int i = 0; i < (int)fs_round_up(plan->length, FS_LANES); i++)
        plan->window[i] = i < plan->length ? (float)(s->gain / 2 * window_at(s->window, i, s->frame_length)) : 0;
    fs_fill_fft(&plan->fft);
    for (int warp = 0; warp < plan->settings.warp_count; warp++) {
        if (s->sample_rate == 0) memset(plan->banks[warp].corners, 0, (s->bands + 2) * sizeof(int));
        else if (!fill_bank(s, s->warp_count ? s->warps[warp] : 1, plan->banks[warp])) return NULL;
    }
    if (s->features == FS_CEPSTRA) fill_cosines(plan, FS_TAKE(&arena, float, s->cepstra * s->bands));
    if (s->features == FS_ACTIVATIONS) fs_set_basis(&plan->basis, s->components, true);
    return plan;
}
