/* MFCCs without Python. Reads raw 16-bit mono samples at 16 kHz on standard input, and prints a line for each frame.
 * docs/features.md shows how to build it. */
#include <stdio.h>
#include <stdlib.h>

#include "frontend/frontend.h"
#include "target.h"

/* The build names one instruction set. A program that links all of csrc/ can ask for fs_target(0)->frontend. */
extern const fs_frontend_kernels FS_TARGETED(fs_frontend);

static void *resized(void *memory, size_t bytes) {
    if (!(memory = realloc(memory, bytes + 1))) perror("mfcc"), exit(1);
    return memory;
}

int main(void) {
    int16_t *samples = NULL;
    size_t count = 0;
    for (size_t room = 16000; !feof(stdin); room *= 2) {
        samples = resized(samples, room * sizeof *samples);
        count += fread(samples + count, sizeof *samples, room - count, stdin);
        if (ferror(stdin)) perror("mfcc"), exit(1);
    }

    /* clang-format off */
    const fs_frontend_settings settings = { /* those of fastspeech.MFCC() */
        .sample_rate = 16000, .frame_length = 400, .frame_shift = 160, .fft_size = 512,
        .gain = 1, .preemphasis = 0.97, .window = FS_HAMMING, .bands = 26, .high_hz = 8000,
        .features = FS_CEPSTRA, .log = true, .floor = 1e-10, .cepstra = 13, .delta_order = 2, .delta_window = 2,
    };
    /* clang-format on */
    const fs_frontend_kernels *frontend = &FS_TARGETED(fs_frontend);
    void *memory = resized(NULL, frontend->plan_bytes(&settings));
    const fs_frontend_plan *plan = frontend->plan(&settings, memory);

    const int64_t frames = frontend->count_frames(plan, count), width = frontend->width(plan);
    const fs_frontend_input input = {{samples, FS_INT16, count, sizeof *samples, 0}, .frames = frames};
    float *features = resized(NULL, frames * width * sizeof *features);
    void *work = resized(NULL, frontend->work_bytes(plan, frames));
    const bool finite = frontend->run(plan, &input, 0, frames, features, 0, work);

    for (int64_t i = 0; finite && i < frames * width; i++) printf("%.9g%c", features[i], (i + 1) % width ? ' ' : '\n');
    free(work), free(features), free(memory), free(samples);
    return !finite;
}
