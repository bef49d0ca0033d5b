/* Decimation in frequency, in place. With a frame in each lane no step shuffles, and the scrambled order in which
 * the frequencies come out costs only an index. */
#include "frontend/fft.h"

#include <math.h>
#include <stdbool.h>

/* A block of this many bytes takes all its remaining passes while it is in the first-level cache. */
enum { CACHED_BYTES = 16384 };

static int next_radix(int points) {
    if (points % 5 == 0) return 5;
    if (points % 3 == 0) return 3;
    /* Fours first, so that the last pass, which has no twiddles, is the widest. */
    return __builtin_ctz(points) % 3 == 0 ? 8 : points == 2 ? 2 : 4;
}

fs_fft fs_take_fft(fs_arena *arena, int size) {
    fs_fft fft = {.size = size, .points = size % 2 ? size : size / 2};
    for (int span = fft.points; span > 1;) {
        const int radix = next_radix(span);
        span /= radix;
        fft.passes[fft.pass_count++] = (fs_fft_pass){radix, span, FS_TAKE(arena, fs_twiddle, span * (radix - 1))};
    }
    fft.places = FS_TAKE(arena, int, fft.points);
    fft.untangle = FS_TAKE(arena, fs_twiddle, fft.points / 2 + 1);
    return fft;
}

static fs_twiddle root_of_unity(int power, int order) {
    const double angle = -2 * FS_PI * power / order;
    return (fs_twiddle){(float)cos(angle), (float)sin(angle)};
}

void fs_fill_fft(fs_fft *fft) {
    int known = 1;
    fft->places[0] = 0;
    for (const fs_fft_pass *pass = fft->passes; pass < fft->passes + fft->pass_count; known *= pass++->radix) {
        for (int k = 1; k < pass->radix; k++) {
            for (int j = 0; j < pass->span; j++)
                pass->twiddles[j * (pass->radix - 1) + k - 1] = root_of_unity(j * k, pass->span * pass->radix);
            for (int low = 0; low < known; low++) fft->places[k * known + low] = fft->places[low] + k * pass->span;
        }
    }
    for (int k = 0; k <= fft->points / 2; k++) fft->untangle[k] = root_of_unity(k, fft->size);
}

FS_INLINE fs_complex add(fs_complex a, fs_complex b) { return (fs_complex){a.re + b.re, a.im + b.im}; }
FS_INLINE fs_complex subtract(fs_complex a, fs_complex b) { return (fs_complex){a.re - b.re, a.im - b.im}; }
FS_INLINE fs_complex times_minus_i(fs_complex a) { return (fs_complex){a.im, -a.re}; }
FS_INLINE fs_complex scaled(float by, fs_complex a) { return (fs_complex){by * a.re, by * a.im}; }
FS_INLINE vf squared(fs_complex a) { return a.re * a.re + a.im * a.im; }

FS_INLINE fs_complex rotate(fs_complex a, fs_twiddle by) {
    return (fs_complex){a.re * by.re - a.im * by.im, a.re * by.im + a.im * by.re};
}

/* The points of one butterfly. */
typedef struct {
    fs_complex *first;
    size_t span;
    const fs_twiddle *twiddles;
    bool twiddled;
} wing;

FS_INLINE fs_complex get(wing w, int k) { return (fs_complex){w.first[k * w.span].re, w.first[k * w.span].im}; }

FS_INLINE void put(wing w, int k, fs_complex value) {
    if (w.twiddled && k > 0) value = rotate(value, w.twiddles[k - 1]);
    w.first[k * w.span].re = value.re;
    w.first[k * w.span].im = value.im;
}

FS_INLINE void put_pair(wing w, int sum_at, int difference_at, fs_complex a, fs_complex b) {
    put(w, sum_at, add(a, b));
    put(w, difference_at, subtract(a, b));
}

FS_INLINE void butterfly3(wing w) {
    const fs_complex x = get(w, 0), sum = add(get(w, 1), get(w, 2)), difference = subtract(get(w, 1), get(w, 2));
    put(w, 0, add(x, sum));
    put_pair(w, 1, 2, subtract(x, scaled(0.5f, sum)), scaled(0.8660254038f, times_minus_i(difference)));
}

/* Four points to outputs 0, step, 2 step and 3 step. */
FS_INLINE void put_four(wing w, int step, fs_complex a, fs_complex b, fs_complex c, fs_complex d) {
    put_pair(w, 0, 2 * step, add(a, c), add(b, d));
    put_pair(w, step, 3 * step, subtract(a, c), times_minus_i(subtract(b, d)));
}

FS_INLINE void butterfly5(wing w) {
    const float cos1 = 0.3090169944f, cos2 = -0.8090169944f, sin1 = 0.9510565163f, sin2 = 0.5877852523f;
    const fs_complex x = get(w, 0), sum1 = add(get(w, 1), get(w, 4)), sum2 = add(get(w, 2), get(w, 3));
    const fs_complex turn1 = times_minus_i(subtract(get(w, 1), get(w, 4)));
    const fs_complex turn2 = times_minus_i(subtract(get(w, 2), get(w, 3)));
    put(w, 0, add(x, add(sum1, sum2)));
    put_pair(w, 1, 4, add(add(x, scaled(cos1, sum1)), scaled(cos2, sum2)),
             add(scaled(sin1, turn1), scaled(sin2, turn2)));
    put_pair(w, 2, 3, add(add(x, scaled(cos2, sum1)), scaled(cos1, sum2)),
             subtract(scaled(sin2, turn1), scaled(sin1, turn2)));
}

FS_INLINE void butterfly8(wing w) {
    const float root_half = 0.7071067812f;
    fs_complex sums[4], differences[4];
    FS_UNROLL for (int k = 0; k < 4; k++) {
        sums[k] = add(get(w, k), get(w, k + 4));
        differences[k] = subtract(get(w, k), get(w, k + 4));
    }
    put_four(w, 2, sums[0], sums[1], sums[2], sums[3]);
    const fs_complex quarter = times_minus_i(differences[2]), turned = times_minus_i(differences[3]);
    const fs_complex plus = add(differences[1], turned), minus = subtract(differences[1], turned);
    put_pair(w, 1, 5, add(differences[0], quarter), scaled(root_half, add(plus, times_minus_i(plus))));
    put_pair(w, 3, 7, subtract(differences[0], quarter), scaled(root_half, subtract(times_minus_i(minus), minus)));
}

FS_INLINE void butterfly(int radix, wing w) {
    if (radix == 2) put_pair(w, 0, 1, get(w, 0), get(w, 1));
    if (radix == 3) butterfly3(w);
    if (radix == 4) put_four(w, 1, get(w, 0), get(w, 1), get(w, 2), get(w, 3));
    if (radix == 5) butterfly5(w);
    if (radix == 8) butterfly8(w);
}

FS_INLINE void run_radix(int radix, const fs_fft_pass *pass, fs_complex *z, const fs_complex *end) {
    const size_t span = pass->span;
    const fs_twiddle *twiddles = pass->twiddles;
    if (span == 1) {
        for (; z < end; z += radix) butterfly(radix, (wing){z, 1, NULL, false});
        return;
    }
    for (; z < end; z += radix * span) {
        butterfly(radix, (wing){z, span, NULL, false});
        for (size_t j = 1; j < span; j++) butterfly(radix, (wing){z + j, span, twiddles + j * (radix - 1), true});
    }
}

static void run_pass(const fs_fft_pass *pass, fs_complex *z, const fs_complex *end) {
    switch (pass->radix) {
    case 2: run_radix(2, pass, z, end); break;
    case 3: run_radix(3, pass, z, end); break;
    case 4: run_radix(4, pass, z, end); break;
    case 5: run_radix(5, pass, z, end); break;
    default: run_radix(8, pass, z, end);
    }
}

static void transform(const fs_fft_pass *pass, const fs_fft_pass *end, fs_complex *z, size_t points) {
    if (points * sizeof *z <= CACHED_BYTES) {
        for (; pass < end; pass++) run_pass(pass, z, z + points);
        return;
    }
    run_pass(pass, z, z + points);
    for (int k = 0; k < pass->radix; k++) transform(pass + 1, end, z + (size_t)k * pass->span, pass->span);
}

/* Separates the transforms of the even and the odd samples, and joins them into that of the frame. */
static void untangle_power(const fs_fft *fft, const fs_complex *z, vf *power) {
    const int points = fft->points, *places = fft->places;
    const fs_twiddle *untangle = fft->untangle;
    const vf lowest = 2 * (z->re + z->im), highest = 2 * (z->re - z->im);
    power[0] = lowest * lowest;
    power[points] = highest * highest;
    for (int k = 1; k <= points / 2; k++) {
        const fs_complex *a = z + places[k], *b = z + places[points - k];
        const fs_complex even = {a->re + b->re, a->im - b->im};
        const fs_complex odd = rotate((fs_complex){a->im + b->im, b->re - a->re}, untangle[k]);
        power[k] = squared(add(even, odd));
        power[points - k] = squared(subtract(even, odd));
    }
}

void fs_power_spectrum(const fs_fft *fft, vf *samples, int length, vf *power) {
    fs_complex *z = (fs_complex *)samples;
    const bool odd = fft->size % 2;
    memset(samples + length, 0, (fft->size - length) * sizeof(vf));
    for (int i = odd ? fft->size - 1 : -1; i >= 0; i--) z[i] = (fs_complex){2 * samples[i], {0}};
    transform(fft->passes, fft->passes + fft->pass_count, z, fft->points);
    if (!odd) untangle_power(fft, z, power);
    for (int k = 0; odd && k <= fft->size / 2; k++) power[k] = squared(z[fft->places[k]]);
}
