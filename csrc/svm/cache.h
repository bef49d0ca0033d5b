/* Kernel rows of the working set's members against each other; the least recently used goes first. */
#ifndef FS_SVM_CACHE_H
#define FS_SVM_CACHE_H

#include "svm/kernel.h"

typedef struct {
    float *memory;
    size_t floats;
    int most;           /* members, at the most */
    int stride, slots;  /* how the memory is cut at present */
    int opened, vacant; /* slots ever used; and how many of those are free again, listed in `vacancies` */
    int has_evicted;
    int32_t *vacancies;
    int32_t *slot_of;   /* by member, or -1 */
    int32_t *member_of; /* by slot, or -1 */
    int64_t *last_used, clock;
} row_cache;

#define cache_lay_out FS_TARGETED(fs_svm_cache_lay_out)
#define cache_widen FS_TARGETED(fs_svm_cache_widen)
#define cache_claim FS_TARGETED(fs_svm_cache_claim)
#define cache_release FS_TARGETED(fs_svm_cache_release)

void cache_lay_out(row_cache *, fs_arena *, int most, size_t bytes);
/* Makes room in each row for `size` members, keeping the first `kept` values of the rows that still fit. */
void cache_widen(row_cache *, int kept, int size);
/* A row for a member that has none, for the caller to fill. */
float *cache_claim(row_cache *, int member);
void cache_release(row_cache *, int member);

static inline float *cache_slot(const row_cache *cache, int slot) {
    return cache->memory + (size_t)slot * cache->stride;
}

/* NULL if the member has no row. */
static inline float *cache_find(row_cache *cache, int member) {
    int slot = cache->slot_of[member];
    if (slot < 0) return NULL;
    cache->last_used[slot] = ++cache->clock;
    return cache_slot(cache, slot);
}

#endif
