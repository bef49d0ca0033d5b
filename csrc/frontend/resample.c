/* A polyphase filter, for live audio at another rate than the model's. */
#include "frontend/plan.h"

void fs_resample(const fs_polyphase *filter, const float *samples, int64_t rest, int64_t count, float *out) {
    const int64_t whole = filter->from_rate / filter->to_rate, part = filter->from_rate % filter->to_rate;
    for (int64_t i = 0; i < count; i++) {
        const float *taps = filter->taps + rest * filter->phases / filter->to_rate * filter->length;
        vf sum = {0};
        int tap = 0;
        for (; tap + FS_LANES <= filter->length; tap += FS_LANES) sum += vf_load(taps + tap) * vf_load(samples + tap);
        for (out[i] = vf_sum(sum); tap < filter->length; tap++) out[i] += taps[tap] * samples[tap];
        const bool carry = (rest += part) >= filter->to_rate;
        rest -= carry * filter->to_rate, samples += whole + carry;
    }
}
