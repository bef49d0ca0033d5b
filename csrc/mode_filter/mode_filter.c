/* Counts slide with the window, so a frame's cost does not depend on the window's length. A few labels' counts fit in
 * registers. With more, a window without a majority asks a tournament tree over the labels, which catches up then. */
#include "mode_filter/mode_filter.h"

#include "arena.h"
#include "simd.h"

/* In registers, a label's score is VOTE times its count, plus FEW for the frame's own, plus FEW - 1 - label. */
enum { MOST_VECTORS = 4, FEW = MOST_VECTORS * FS_LANES, VOTE = 2 * FEW, EXACT_IN_FLOAT = 1 << 24 };

typedef struct {
    uint32_t *counts;
    uint64_t *tree; /* count in the high half, the label's complement in the low; leaves from `kinds` on, root at 1 */
} tally;

static size_t lay_out(tally *t, void *memory, ptrdiff_t kinds) {
    fs_arena arena = fs_arena_on(memory);
    t->counts = FS_TAKE(&arena, uint32_t, kinds);
    t->tree = FS_TAKE(&arena, uint64_t, 2 * kinds);
    return fs_arena_bytes(&arena);
}

static size_t workspace_bytes(ptrdiff_t kinds) {
    tally t;
    return lay_out(&t, NULL, kinds);
}

FS_INLINE uint32_t label_at(fs_labels labels, int bytes, ptrdiff_t at) {
    return bytes == 1   ? (uint8_t)(((const uint8_t *)labels.values)[at] - labels.least)
           : bytes == 2 ? (uint16_t)(((const uint16_t *)labels.values)[at] - labels.least)
           : bytes == 4 ? (uint32_t)(((const uint32_t *)labels.values)[at] - labels.least)
                        : (uint32_t)(((const uint64_t *)labels.values)[at] - labels.least);
}

FS_INLINE void put_label(void *out, int bytes, ptrdiff_t at, uint64_t value) {
    if (bytes == 1) ((uint8_t *)out)[at] = (uint8_t)value;
    else if (bytes == 2) ((uint16_t *)out)[at] = (uint16_t)value;
    else if (bytes == 4) ((uint32_t *)out)[at] = (uint32_t)value;
    else ((uint64_t *)out)[at] = value;
}

FS_INLINE ptrdiff_t within(ptrdiff_t at, ptrdiff_t first, ptrdiff_t last) {
    return at < first ? first : at > last ? last : at;
}

/* Brings the tree up to date for the labels of frames `first` to `last`. */
FS_INLINE void refresh(tally t, fs_labels labels, int bytes, ptrdiff_t first, ptrdiff_t last) {
    last = within(last, 0, labels.count - 1);
    for (ptrdiff_t at = within(first, 0, last); at <= last; at++) {
        uint32_t label = label_at(labels, bytes, at);
        uint64_t key = (uint64_t)t.counts[label] << 32 | (uint32_t)~label;
        size_t node = labels.kinds + label;
        if (t.tree[node] == key) continue;
        for (t.tree[node] = key; node > 1; t.tree[node /= 2] = key)
            key = key > t.tree[node ^ 1] ? key : t.tree[node ^ 1];
    }
}

FS_INLINE void slide_few(fs_labels labels, int bytes, ptrdiff_t reach, void *out, tally t, int vectors) {
    vf scores[MOST_VECTORS], votes[FEW][MOST_VECTORS];
    memset(votes, 0, labels.kinds * sizeof *votes);
    for (int label = 0; label < labels.kinds; label++) votes[label][label / FS_LANES][label % FS_LANES] = VOTE;
    FS_UNROLL for (int v = 0; v < vectors; v++) {
        scores[v] = __builtin_convertvector(FEW - 1 - v * FS_LANES - vi_lanes(), vf);
        for (int label = 0; label < labels.kinds; label++) scores[v] += (float)t.counts[label] * votes[label][v];
    }
    for (ptrdiff_t at = 0, last = labels.count - 1; at <= last; at++) {
        const vf *own = votes[label_at(labels, bytes, at)];
        const vf *leaving = votes[label_at(labels, bytes, at > reach ? at - reach : 0)];
        const vf *entering = votes[label_at(labels, bytes, at + reach < last ? at + reach + 1 : last)];
        vf best = scores[0] + 0.5f * own[0];
        FS_UNROLL for (int v = 1; v < vectors; v++) best = vf_max(best, scores[v] + 0.5f * own[v]);
        FS_UNROLL for (int v = 0; v < vectors; v++) scores[v] += entering[v] - leaving[v];
        put_label(out, bytes, at, labels.least + (~(int)vf_largest(best) & (FEW - 1)));
    }
}

FS_INLINE void slide_many(fs_labels labels, int bytes, ptrdiff_t reach, void *out, tally t) {
    ptrdiff_t last = labels.count - 1, refreshed = -2 * reach - 2;
    uint32_t mode = 0;
    for (ptrdiff_t at = 0; at <= last; at++) {
        if (t.counts[mode] <= reach) {
            uint32_t own = label_at(labels, bytes, at);
            if (t.counts[own] <= reach) {
                /* Only the frames that left or entered since the last time have changed the counts. */
                ptrdiff_t was_first = refreshed - reach, was_last = refreshed + reach;
                refresh(t, labels, bytes, was_first, within(at - reach - 1, was_first, was_last));
                refresh(t, labels, bytes, within(was_last + 1, at - reach, at + reach), at + reach);
                refreshed = at;
                own = t.counts[own] == t.tree[1] >> 32 ? own : ~(uint32_t)t.tree[1];
            }
            mode = own;
        }
        put_label(out, bytes, at, labels.least + mode);
        uint32_t leaving = label_at(labels, bytes, at > reach ? at - reach : 0);
        uint32_t entering = label_at(labels, bytes, at + reach < last ? at + reach + 1 : last);
        t.counts[leaving]--, t.counts[entering]++;
    }
}

FS_INLINE void filter_items(fs_labels labels, int bytes, ptrdiff_t reach, void *out, tally t) {
    ptrdiff_t last = labels.count - 1, inside = reach < last ? reach : last;
    t.counts[label_at(labels, bytes, 0)] += (uint32_t)reach;
    t.counts[label_at(labels, bytes, last)] += (uint32_t)(reach - inside);
    for (ptrdiff_t at = 0; at <= inside; at++) t.counts[label_at(labels, bytes, at)]++;
    if (labels.kinds > FEW || 2 * reach + 2 > EXACT_IN_FLOAT / VOTE) slide_many(labels, bytes, reach, out, t);
    else if (labels.kinds > FS_LANES) slide_few(labels, bytes, reach, out, t, MOST_VECTORS);
    else slide_few(labels, bytes, reach, out, t, 1);
}

static void filter(fs_labels labels, ptrdiff_t reach, void *out, void *workspace) {
    tally t;
    if (!labels.count) return;
    memset(workspace, 0, lay_out(&t, workspace, labels.kinds));
    if (labels.item_bytes == 1) filter_items(labels, 1, reach, out, t);
    else if (labels.item_bytes == 2) filter_items(labels, 2, reach, out, t);
    else if (labels.item_bytes == 4) filter_items(labels, 4, reach, out, t);
    else filter_items(labels, 8, reach, out, t);
}

const fs_mode_filter_kernels FS_TARGETED(fs_mode_filter) = {workspace_bytes, filter};
