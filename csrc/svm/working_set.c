#include "svm/working_set.h"

void lay_out_set(working_set *set, fs_arena *arena, int points, int dimensions, size_t cache_bytes) {
    int padded = whole_tiles(points);
    set->points = FS_TAKE(arena, svm_point, points);
    set->point_of = FS_TAKE(arena, int32_t, points);
    set->holes = FS_TAKE(arena, int32_t, padded);
    set->fillers = FS_TAKE(arena, int32_t, points);
    set->tiles = FS_TAKE(arena, float, packed_floats(points, dimensions));
    set->diagonal = FS_TAKE(arena, float, padded);
    set->residuals = FS_TAKE(arena, float, padded);
    set->rise_bars = FS_TAKE(arena, float, padded);
    set->fall_bars = FS_TAKE(arena, float, padded);
    set->scratch_bytes = fs_round_up(packed_floats(1, dimensions) * sizeof(double), FS_ALIGNMENT);
    set->scratch = FS_TAKE(arena, char, set->scratch_bytes * MOST_PARTS);
    set->newton_space = FS_TAKE(arena, double, (smaller(points, MOST_FREE) + 8) * (smaller(points, MOST_FREE) + 8));
    cache_lay_out(&set->cache, arena, points, cache_bytes);
}

int spend(working_set *set, double work) {
    if ((set->unpolled += work) > 3e8 && !set->abandoned) {
        set->unpolled = 0;
        fs_restore_float_mode(set->host_mode);
        set->abandoned = set->host->poll(set->host);
        fs_flush_subnormals();
    }
    return set->abandoned;
}

typedef struct {
    const working_set *set;
    void (*job)(void *, int, int, void *);
    void *data;
    int start, stop, part_size;
} shared_job;

static void run_part(void *data, int part) {
    const shared_job *shared = data;
    int start = shared->start + part * shared->part_size, stop = smaller(start + shared->part_size, shared->stop);
    fs_float_mode mode = fs_flush_subnormals();
    if (start < stop) shared->job(shared->data, start, stop, shared->set->scratch + part * shared->set->scratch_bytes);
    fs_restore_float_mode(mode);
}

void share_out(working_set *set, void (*job)(void *, int, int, void *), void *data, int count, double work_each) {
    const double between_polls = 2e9, worth_threads = 1e7;
    shared_job shared = {set, job, data, 0, 0, 0};
    int span = whole_tiles((int)(between_polls / (work_each + 16)) + MOST_PARTS * TILE);
    for (; shared.start < count && !set->abandoned; shared.start = shared.stop) {
        int size = smaller(span, count - shared.start);
        int threaded = set->host->threads > 1 && size * work_each > worth_threads;
        int parts = threaded ? smaller(MOST_PARTS, 4 * set->host->threads) : 1;
        shared.stop = shared.start + size;
        shared.part_size = whole_tiles((size + parts - 1) / parts);
        if (threaded) {
            fs_restore_float_mode(set->host_mode);
            set->abandoned = set->host->spread(set->host, run_part, &shared, parts);
            fs_flush_subnormals();
        } else {
            job(data, shared.start, shared.stop, set->scratch);
        }
        spend(set, size * work_each);
    }
}

static float *packed(const working_set *set, int member) {
    return set->tiles + packed_at(member, set->kernel.dimensions);
}

static void bar_padding(working_set *set) {
    for (int member = set->size; member < whole_tiles(set->size); member++) {
        set->residuals[member] = set->diagonal[member] = 0;
        set->rise_bars[member] = set->fall_bars[member] = BARRED;
    }
}

static float *cached_row(const working_set *set, int member) {
    return cache_slot(&set->cache, set->cache.slot_of[member]);
}

/* Some members' rows, which have slots, and the columns to compute. */
typedef struct {
    const working_set *set;
    const int32_t *members;
    int count, first_column;
    int upper; /* a row begins at its own tile; the members are in order */
} row_job;

/* Up to a tile of rows go together, so that the columns' points are read once for all of them. */
static void fill_rows(const working_set *set, const int32_t *members, int count, int start, int stop, float *staged) {
    int dimensions = set->kernel.dimensions;
    float *rows[TILE];
    int in_place = members[0] % TILE == 0;
    for (int r = 0; r < count; r++) rows[r] = cached_row(set, members[r]), in_place &= members[r] == members[0] + r;
    for (int r = 0; r < count && !in_place; r++) copy_point(dimensions, packed(set, members[r]), staged + r);
    kernel_rows(&set->kernel, in_place ? packed(set, members[0]) : staged, count, set->tiles, start, stop, rows);
}

static void fill_some_rows(void *data, int start, int stop, void *scratch) {
    const row_job *job = data;
    for (; start < stop; start += TILE) {
        int first_column = job->upper ? job->members[start] : job->first_column;
        fill_rows(job->set, job->members + start, smaller(TILE, stop - start), first_column, job->set->size, scratch);
    }
}

static void fill_some_columns(void *data, int start, int stop, void *scratch) {
    const row_job *job = data;
    fill_rows(job->set, job->members, job->count, start, stop, scratch);
}

/* Completes rows that begin at their own tile, from the rows before them. */
static void mirror_some_rows(void *data, int start, int stop, void *scratch) {
    const row_job *job = data;
    (void)scratch;
    for (int first = job->first_column + start; first < job->first_column + stop; first += TILE) {
        float *rows[TILE];
        for (int r = 0; r < TILE; r++) rows[r] = cached_row(job->set, smaller(first + r, job->set->size - 1));
        for (int column = 0; column < first; column += 4) {
            const float *from[4];
            FS_UNROLL for (int c = 0; c < 4; c++) from[c] = cached_row(job->set, column + c) + first;
            /* Backwards, so that the last row's own values overwrite those of the padding. */
            for (int v = TILE_VECTORS - 1; v >= 0; v--) {
                vf x[4] = {((vf *)from[0])[v], ((vf *)from[1])[v], ((vf *)from[2])[v], ((vf *)from[3])[v]};
                vf_transpose_quads(x);
                FS_UNROLL for (int lane = FS_LANES - 1; lane >= 0; lane--)
                    memcpy(rows[v * FS_LANES + lane] + column, (float *)&x[lane % 4] + lane / 4 * 4, 4 * sizeof(float));
            }
        }
    }
}

/* Extends the cached rows over the newcomers. If the cache can hold every row, symmetry halves their price. */
static void complete_rows(working_set *set, int kept) {
    row_cache *cache = &set->cache;
    int32_t *members = set->holes;
    double each = set->kernel.dimensions + 16.0;
    int size = set->size, count = 0, all = size <= cache->slots && size <= worth_all_rows(&set->kernel);
    for (int member = 0; member < kept; member++) {
        /* A member at a bound seldom moves again. */
        if (!all && !is_free(set, member)) cache_release(cache, member);
        if (cache->slot_of[member] >= 0) members[count++] = member;
    }
    share_out(set, fill_some_rows, &(row_job){set, members, count, kept, 0}, count, each * (size - kept));
    if (!all) return;

    int first = smaller(whole_tiles(kept), size);
    count = 0;
    for (int member = 0; member < first; member++)
        if (cache->slot_of[member] < 0) cache_claim(cache, members[count++] = member);
    share_out(set, fill_some_rows, &(row_job){set, members, count, 0, 0}, count, each * size);
    count = 0;
    for (int member = first; member < size; member++) cache_claim(cache, members[count++] = member);
    share_out(set, fill_some_rows, &(row_job){set, members, count, 0, 1}, count, each * count / 2);
    share_out(set, mirror_some_rows, &(row_job){set, members, count, first, 0}, count, 8.0 * (first + size));
}

void admit(working_set *set, const int32_t *newcomers, int count) {
    int kept = set->size, dimensions = set->kernel.dimensions;
    for (int n = 0; n < count; n++) {
        int member = set->size++;
        svm_point *point = &set->points[set->point_of[member] = newcomers[n]];
        point->is_member = 1;
        set_bars(set, member, point);
    }
    for (int first = kept / TILE * TILE; first < set->size; first += TILE) {
        int32_t rows[TILE];
        int size = smaller(TILE, set->size - first);
        for (int lane = 0; lane < size; lane++) rows[lane] = point_at(set, first + lane)->row;
        float *tile = packed(set, first);
        pack_tile(&set->kernel, set->problem->rows, rows, size, tile);
        for (int lane = 0; lane < TILE; lane++) set->diagonal[first + lane] = -2 * tile[dimensions * TILE + lane];
    }
    for (int member = 0; member < set->size; member++)
        set->residuals[member] = (float)(point_at(set, member)->residual - set->level);
    bar_padding(set);
    cache_widen(&set->cache, kept, set->size);
    if (count) complete_rows(set, kept);
}

static int is_idle(const working_set *set, int member, double margin) {
    float residual = set->residuals[member];
    return (residual - set->rise_bars[member] < -margin) & (residual + set->fall_bars[member] > margin);
}

static void move_member(working_set *set, int from, int to) {
    set->point_of[to] = set->point_of[from];
    set->diagonal[to] = set->diagonal[from];
    set->residuals[to] = set->residuals[from];
    set_bars(set, to, point_at(set, to));
    copy_point(set->kernel.dimensions, packed(set, from), packed(set, to));
    int slot = set->cache.slot_of[to] = set->cache.slot_of[from];
    if (slot >= 0) set->cache.member_of[slot] = to;
}

void shrink(working_set *set, double margin) {
    int size = set->size, moves = 0;
    for (int member = 0; member < set->size; member++) size -= is_idle(set, member, margin);
    if (set->size - size <= set->size / 8 || size < 2 || !set->problem->shrinking) return;

    /* The last members fill the holes, so that each cached row changes in few places. */
    for (int member = 0, holes = 0; member < set->size; member++) {
        if (is_idle(set, member, margin)) {
            svm_point *point = point_at(set, member);
            point->residual = set->residuals[member] + set->level;
            point->is_member = 0;
            cache_release(&set->cache, member);
            set->holes[holes++] = member;
        } else if (member >= size) {
            set->fillers[moves] = member;
            move_member(set, member, set->holes[moves++]);
        }
    }
    for (int slot = 0; slot < set->cache.opened; slot++) {
        if (set->cache.member_of[slot] < 0) continue;
        float *row = cache_slot(&set->cache, slot);
        for (int move = 0; move < moves; move++) row[set->holes[move]] = row[set->fillers[move]];
    }
    set->size = size;
    bar_padding(set);
}

/* Rows are much cheaper in a batch, so a miss also brings in each lane's worst violator that has no row. */
const float *compute_row(working_set *set, int member) {
    row_cache *cache = &set->cache;
    int32_t members[TILE] = {member};
    int count = 1;
    /* Rather than touch more memory, reuse the rows of members that have settled at a bound. */
    if (cache->vacant < TILE && cache->clock > set->next_sweep && (size_t)cache->opened * cache->stride > 5e5) {
        set->next_sweep = cache->clock + cache->opened / 4 + 64;
        for (int slot = 0; slot < cache->opened; slot++) {
            int owner = cache->member_of[slot];
            int unused = cache->last_used[slot] < cache->clock - 8 * (set->kernel.dimensions + 16);
            if (owner >= 0 && unused && is_idle(set, owner, 0.1 * set->gap)) cache_release(cache, owner);
        }
    }
    cache_claim(cache, member);
    /* In a full cache a guess displaces a row as useful as itself, so it is made only where it comes almost free. */
    int room = cache->vacant + cache->slots - cache->opened;
    int most = smaller(TILE, room + 1);
    if (cache->has_evicted) most = cache->slots > 2 * TILE && set->kernel.dimensions > 32 ? GROUP : 1;
    if (most > 1) {
        const vf *residuals = (vf *)set->residuals, *rise_bars = (vf *)set->rise_bars;
        const vf *fall_bars = (vf *)set->fall_bars;
        search s = start_search(set->size);
        EACH_MEMBER_VECTOR(set, at, v) {
            vf violation = vf_max(residuals[at] - rise_bars[at], -residuals[at] - fall_bars[at]);
            consider(&s, v, (vf)((vi)violation & (((vi *)cache->slot_of)[at] < 0)));
        }
        float least = (float)(0.33 * set->gap) + 1e-20f;
        for (float key; count < most && (key = vf_largest(lane_winners(&s))) > least;) {
            cache_claim(cache, members[count++] = member_in(&s, key));
            EACH_VECTOR(v) s.best[v] = (vf)((vi)s.best[v] & (s.best[v] != key));
        }
    }
    double work = (set->kernel.dimensions + 16.0) * (count + 2);
    share_out(set, fill_some_columns, &(row_job){set, members, count, 0, 0}, set->size, work);
    return cache_find(cache, member);
}
