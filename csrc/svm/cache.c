#include "svm/cache.h"

void cache_lay_out(row_cache *cache, fs_arena *arena, int most, size_t bytes) {
    size_t row = whole_tiles(most), floats = bytes / sizeof(float);
    if (floats > row * most) floats = row * most;
    if (floats < 2 * row) floats = 2 * row;
    *cache = (row_cache){.floats = floats, .most = most};
    cache->vacancies = FS_TAKE(arena, int32_t, most);
    cache->slot_of = FS_TAKE(arena, int32_t, row);
    cache->member_of = FS_TAKE(arena, int32_t, most);
    cache->last_used = FS_TAKE(arena, int64_t, most);
    cache->memory = FS_TAKE(arena, float, floats);
}

void cache_release(row_cache *cache, int member) {
    int slot = cache->slot_of[member];
    if (slot < 0) return;
    cache->slot_of[member] = cache->member_of[slot] = -1;
    cache->vacancies[cache->vacant++] = slot;
}

void cache_widen(row_cache *cache, int kept, int size) {
    for (int member = kept; member < size; member++) cache->slot_of[member] = -1;
    cache->has_evicted = 0;
    if (size <= cache->stride) return;
    int stride = whole_tiles(smaller(size + size / 4, cache->most));
    int slots = cache->floats / stride < (size_t)cache->most ? (int)(cache->floats / stride) : cache->most;
    cache->vacant = 0;
    for (int slot = cache->opened - 1; slot >= 0; slot--) {
        int member = cache->member_of[slot];
        if (slot >= slots) {
            if (member >= 0) cache->slot_of[member] = -1;
        } else if (member < 0) {
            cache->vacancies[cache->vacant++] = slot;
        } else {
            memmove(cache->memory + (size_t)slot * stride, cache_slot(cache, slot), kept * sizeof(float));
        }
    }
    cache->stride = stride;
    cache->slots = slots;
    cache->opened = smaller(cache->opened, slots);
}

float *cache_claim(row_cache *cache, int member) {
    if (!cache->vacant && cache->opened == cache->slots) {
        /* Several of the oldest go at once, to spread the cost of finding them. */
        cache->has_evicted = 1;
        int64_t earliest = INT64_MAX;
        for (int slot = 0; slot < cache->slots; slot++)
            if (cache->last_used[slot] < earliest) earliest = cache->last_used[slot];
        int64_t old = earliest + (cache->clock - earliest) / 16;
        for (int slot = 0; slot < cache->slots; slot++)
            if (cache->last_used[slot] <= old) cache_release(cache, cache->member_of[slot]);
    }
    int slot = cache->vacant ? cache->vacancies[--cache->vacant] : cache->opened++;
    cache->slot_of[member] = slot;
    cache->member_of[slot] = member;
    return cache_find(cache, member);
}
