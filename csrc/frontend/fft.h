/* The power spectrum of FS_LANES real frames at once, one in each lane, for sizes made of 2, 3 and 5. */
#ifndef FS_FFT_H
#define FS_FFT_H

#include "arena.h"
#include "simd.h"

#define FS_PI 3.14159265358979323846

typedef struct {
    vf re, im;
} fs_complex;

typedef struct {
    float re, im;
} fs_twiddle;

typedef struct {
    int radix, span;      /* a butterfly joins `radix` points that lie `span` apart */
    fs_twiddle *twiddles; /* (span, radix - 1) */
} fs_fft_pass;

typedef struct {
    int size;
    int points; /* of the complex transform: two samples make one point, unless the size is odd */
    int pass_count;
    fs_fft_pass passes[20];
    int *places;          /* (points) where the passes leave each frequency */
    fs_twiddle *untangle; /* (points / 2 + 1) */
} fs_fft;

#define fs_take_fft FS_TARGETED(fs_take_fft)
#define fs_fill_fft FS_TARGETED(fs_fill_fft)
#define fs_power_spectrum FS_TARGETED(fs_power_spectrum)

fs_fft fs_take_fft(fs_arena *arena, int size);
void fs_fill_fft(fs_fft *fft);

/* `samples` holds `length` vectors and has room for 2 * points; it is overwritten. `power` gets size / 2 + 1 vectors,
 * each four times the squared magnitude. */
void fs_power_spectrum(const fs_fft *fft, vf *samples, int length, vf *power);

#endif
