/* Cuts the caller's memory into aligned pieces. The same layout code, run on NULL, measures how much is needed. */
#ifndef FS_ARENA_H
#define FS_ARENA_H

#include <stddef.h>
#include <stdint.h>

enum { FS_ALIGNMENT = 64 };

typedef struct {
    char *base;
    size_t used;
} fs_arena;

static inline size_t fs_round_up(size_t count, size_t step) { return (count + step - 1) / step * step; }

static inline fs_arena fs_arena_on(void *memory) {
    return (fs_arena){(char *)fs_round_up((uintptr_t)memory, FS_ALIGNMENT), 0};
}

static inline void *fs_arena_take(fs_arena *arena, size_t bytes) {
    void *piece = arena->base ? arena->base + arena->used : NULL;
    arena->used += fs_round_up(bytes, FS_ALIGNMENT);
    return piece;
}

/* What the caller must provide, at any alignment. */
static inline size_t fs_arena_bytes(const fs_arena *arena) { return arena->used + FS_ALIGNMENT; }

#define FS_TAKE(arena, type, count) ((type *)fs_arena_take(arena, sizeof(type) * (size_t)(count)))

#endif
