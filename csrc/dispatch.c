/* Finds the targets that this processor and its operating system can run. */
#include "fastspeech.h"

#include <stddef.h>

extern const fs_kernels fs_table_baseline;

#ifdef __x86_64__
#include <cpuid.h>

extern const fs_kernels fs_table_avx2, fs_table_avx512;

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* How many of the wider targets run here: 0, 1 (AVX2) or 2 (AVX-512 too). */
static int count_wide_targets(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return 0;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (!has_all(saved, SAVES_YMM) || !has_all(b, bit_AVX2 | bit_BMI)) return 0;
#ifdef FS_EMULATE_AVX512
    return 2;
#else
    return 1 + (has_all(saved, SAVES_ZMM) && has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL));
#endif
}

static const fs_kernels *const narrowest_first[] = {&fs_table_baseline, &fs_table_avx2, &fs_table_avx512};
#else
static int count_wide_targets(void) { return 0; }

static const fs_kernels *const narrowest_first[] = {&fs_table_baseline};
#endif

const fs_kernels *fs_target(int index) {
    int widest = count_wide_targets();
    return index < 0 || index > widest ? NULL : narrowest_first[widest - index];
}
