/* Solves one two-class problem in rounds: optimise the working set, compute residuals outside it, admit violators.
 *
 * Computing residuals is most of the cost, so the rounds spare it. They start on a sample that doubles, then look only
 * at points near the margin, and look at all points only to prove the result. */
#include <math.h>

#include "svm/working_set.h"

enum { FIRST_SAMPLE = 400 };

typedef struct {
    working_set set;
    int count, seen;             /* points; and how many of the first are in the sample */
    double target, loose, tight; /* the gap for the next round to reach; a rough one; the final one */
    int has_base, waiting;
    double doubt; /* how wrong single precision may have left a residual; 0 while that is too little to matter */

    /* The points whose beta differs from the base. */
    int moved, precise; /* `precise`: they differ from zero instead, and their kernel values are doubles */
    int32_t *moved_rows;
    double *changes, *weights; /* by moved point; their sum in input space, for the linear kernel */
    float *moved_tiles, *rounded_changes;

    int next_to_admit;
    int32_t *listed; /* the points to compute or to admit */
} trainer;

static size_t lay_out(trainer *t, void *memory, int count, int dimensions, size_t cache_bytes) {
    fs_arena arena = fs_arena_on(memory);
    t->count = count;
    t->moved_rows = FS_TAKE(&arena, int32_t, count);
    t->changes = FS_TAKE(&arena, double, count);
    t->weights = FS_TAKE(&arena, double, dimensions);
    t->moved_tiles = FS_TAKE(&arena, float, packed_floats(count, dimensions));
    t->rounded_changes = FS_TAKE(&arena, float, count);
    t->listed = FS_TAKE(&arena, int32_t, count + 1);
    lay_out_set(&t->set, &arena, count, dimensions, cache_bytes);
    return fs_arena_bytes(&arena);
}

size_t FS_TARGETED(fs_svm_train_bytes)(int points, int dimensions, size_t cache_bytes) {
    trainer t;
    return lay_out(&t, NULL, points, dimensions, cache_bytes);
}

static double label_of(const svm_point *point) { return point->highest > 0 ? 1 : -1; }
static int holds(fs_svm_side side, int place) { return side.start <= place && place < side.stop; }

/* Shuffles the points, so that any prefix is a sample, and brings some of each class to the very front. */
static void draw_points(trainer *t) {
    const fs_svm_problem *problem = t->set.problem;
    int32_t *places = t->listed;
    int count = 0;
    for (int place = problem->positive.start; place < problem->positive.stop; place++) places[count++] = place;
    for (int place = problem->negative.start; place < problem->negative.stop; place++)
        if (!holds(problem->positive, place)) places[count++] = place;
    uint64_t state = 0;
    for (int n = 1; n < count; n++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        int other = (int)((state >> 32) * (n + 1) >> 32), place = places[n];
        places[n] = places[other], places[other] = place;
    }
    for (int n = 0, front = 0, wanted[2] = {64, 64}; n < count; n++) {
        int place = places[n];
        if (wanted[holds(problem->positive, place)]-- > 0) places[n] = places[front], places[front++] = place;
    }
    for (int n = 0; n < count; n++) {
        int place = places[n], positive = holds(problem->positive, place);
        double cost = problem->costs[place], label = 2 * positive - 1;
        t->set.points[n] = (svm_point){.lowest = positive ? 0 : -cost, .highest = positive ? cost : 0,
                                       .residual = label, .base_residual = label,
                                       .place = place, .row = problem->order[place]};
    }
}

static void add_to_weights(trainer *t, int row, double change) {
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    size_t at = (size_t)row * kernel->dimensions;
    int k = 0;
    for (; k + DOUBLE_LANES <= kernel->dimensions; k += DOUBLE_LANES)
        *(vd *)(t->weights + k) += change * (coordinates(rows, at + k) - vd_load(kernel->centre + k));
    for (; k < kernel->dimensions; k++) t->weights[k] += change * (coordinate(rows, at + k) - kernel->centre[k]);
}

static void gather_moved(trainer *t, int precise) {
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    memset(t->weights, 0, sizeof(double) * kernel->dimensions);
    t->moved = 0;
    t->precise = precise;
    for (const svm_point *point = t->set.points; point < t->set.points + t->count; point++) {
        double change = point->beta - (precise ? 0 : point->base_beta);
        if (change == 0) continue;
        if (kernel->linear) add_to_weights(t, point->row, change);
        t->moved_rows[t->moved] = point->row;
        t->rounded_changes[t->moved] = (float)change;
        t->changes[t->moved++] = change;
    }
    for (int start = 0; start < t->moved && !precise && !kernel->linear; start += TILE)
        pack_tile(kernel, rows, t->moved_rows + start, smaller(TILE, t->moved - start),
                  t->moved_tiles + packed_at(start, kernel->dimensions));
}

static double linear_sum(const trainer *t, int row) {
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    size_t at = (size_t)row * kernel->dimensions;
    vd sums = {0};
    double rest = 0;
    int k = 0;
    for (; k + DOUBLE_LANES <= kernel->dimensions; k += DOUBLE_LANES)
        sums += *(const vd *)(t->weights + k) * (coordinates(rows, at + k) - vd_load(kernel->centre + k));
    for (; k < kernel->dimensions; k++) rest += t->weights[k] * (coordinate(rows, at + k) - kernel->centre[k]);
    return vd_sum(sums) + rest;
}

/* sums[lane] = the sum over moved points of change x K, for up to a tile of points. */
static void sum_moved(const trainer *t, const int32_t *listed, int count, void *tile, double sums[TILE]) {
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    int32_t chosen[TILE];
    for (int lane = 0; lane < count; lane++) chosen[lane] = t->set.points[listed[lane]].row;
    memset(sums, 0, TILE * sizeof *sums);
    if (kernel->linear) {
        for (int lane = 0; lane < count; lane++) prefetch_row(rows, chosen[lane], kernel->dimensions);
        for (int lane = 0; lane < count; lane++) sums[lane] = linear_sum(t, chosen[lane]);
    } else if (t->precise) {
        pack_precisely(kernel, rows, chosen, count, tile);
        for (int m = 0; m < t->moved; m++) {
            double values[TILE];
            kernel_precisely(kernel, rows, t->moved_rows[m], tile, values);
            for (int lane = 0; lane < TILE; lane++) sums[lane] += t->changes[m] * values[lane];
        }
    } else {
        enum { RUN = 48 }; /* terms added in single precision */
        pack_tile(kernel, rows, chosen, count, tile);
        for (int start = 0; start < t->moved; start += RUN) {
            vf values[RUN][TILE_VECTORS], run[TILE_VECTORS] = {0};
            int size = smaller(RUN, t->moved - start);
            kernel_block(kernel, t->moved_tiles + packed_at(start, kernel->dimensions), size, tile, (float *)values);
            for (int m = 0; m < size; m++) EACH_VECTOR(v) run[v] += t->rounded_changes[start + m] * values[m][v];
            EACH_VECTOR(v) vf_add_to_doubles(sums + v * FS_LANES, run[v]);
        }
    }
}

static void compute_some(void *data, int start, int stop, void *scratch) {
    trainer *t = data;
    for (; start < stop; start += TILE) {
        double sums[TILE];
        int count = smaller(TILE, stop - start);
        sum_moved(t, t->listed + start, count, scratch, sums);
        for (int lane = 0; lane < count; lane++) {
            svm_point *point = &t->set.points[t->listed[start + lane]];
            double residual = (t->precise ? label_of(point) : point->base_residual) - sums[lane];
            if (t->precise) point->base_residual += residual - point->residual;
            point->residual = residual;
            point->is_fresh = 1;
        }
    }
}

/* Brings the first `count` listed points' residuals up to date. */
static void compute_listed(trainer *t, int count) {
    double terms = t->set.kernel.linear ? 16 : (t->moved + 32.0) * (t->precise ? 8 : 1);
    share_out(&t->set, compute_some, t, count, terms * (t->set.kernel.dimensions + 16));
}

/* Computes the stale points among the first `seen` with less slack than `margin`, and those from there to `stop`. */
static void compute_near(trainer *t, double margin, int seen, int stop) {
    int count = 0;
    for (int n = 0; n < stop; n++) {
        const svm_point *point = &t->set.points[n];
        t->listed[count] = n;
        count += !point->is_fresh && (n >= seen || slack(point, point->residual, t->set.level) < margin);
    }
    compute_listed(t, count);
}

/* Computes every stale point, and makes the present the base. */
static void compute_all(trainer *t) {
    compute_near(t, INFINITY, t->count, t->count);
    for (svm_point *point = t->set.points; point < t->set.points + t->count; point++)
        point->base_beta = point->beta, point->base_residual = point->residual;
}

/* Computes every point that could violate the optimality conditions, for the RBF kernel. */
static void compute_suspects(trainer *t) {
    svm_point *points = t->set.points;
    int count = 0, stale = 0;
    for (int n = 0; n < t->count; n++)
        if (!points[n].is_fresh && points[n].beta != points[n].base_beta) t->listed[count++] = n;
    compute_listed(t, count);

    /* A point has unit length in feature space, so no residual has moved further than the weight vector has. */
    double squared = 0, rounding = t->set.problem->tolerance + t->doubt;
    for (int n = 0; n < t->count; n++) {
        double change = points[n].beta - points[n].base_beta;
        squared += change * (points[n].base_residual - points[n].residual) + fabs(change) * rounding / 4;
    }
    double reach = sqrt(fabs(squared)) + rounding;
    count = 0;
    for (int n = 0; n < t->count; n++) {
        t->listed[count] = n;
        stale += !points[n].is_fresh;
        count += !points[n].is_fresh && slack(&points[n], points[n].base_residual, t->set.level) < reach;
    }
    if (count < 0.75 * stale) compute_listed(t, count);
    else compute_all(t);
}

/* Where rounding has moved residuals by a fair part of the tolerance, as with a large C, corrects those that matter. */
static void polish(trainer *t) {
    working_set *set = &t->set;
    double squares = 0, allowed = set->problem->tolerance / 8, sums[TILE];
    for (int n = 0; n < t->count; n++) squares += set->points[n].beta * set->points[n].beta;
    if (!t->doubt && !set->kernel.spread_out && 5e-7 * sqrt(squares) < allowed) return;

    int count = smaller(TILE, set->size);
    for (int lane = 0; lane < count; lane++) t->listed[lane] = set->point_of[(int64_t)lane * set->size / count];
    gather_moved(t, 1);
    sum_moved(t, t->listed, count, set->scratch, sums);
    for (int lane = 0; lane < count; lane++) {
        const svm_point *point = &set->points[t->listed[lane]];
        double error = fabs(label_of(point) - sums[lane] - point->residual);
        if (error > allowed) t->doubt = fmax(t->doubt, 30 * error);
    }
    if (!t->doubt) return;
    count = 0;
    for (int n = 0; n < t->count; n++) {
        const svm_point *point = &set->points[t->listed[count] = n];
        count += point->is_fresh && slack(point, point->residual, set->level) < t->doubt;
    }
    compute_listed(t, count);
}

/* The gap over the fresh points, and libsvm's intercept: the mean residual of the free ones, else the gap's middle. */
static double measure_gap(const trainer *t, double *intercept) {
    double top = -INFINITY, bottom = INFINITY, sum = 0;
    int free = 0;
    for (const svm_point *point = t->set.points; point < t->set.points + t->count; point++) {
        if (!point->is_fresh) continue;
        int rises = point->beta < point->highest, falls = point->beta > point->lowest;
        if (rises && point->residual > top) top = point->residual;
        if (falls && point->residual < bottom) bottom = point->residual;
        if (rises && falls) sum += point->residual, free++;
    }
    *intercept = free ? sum / free : isfinite(top + bottom) ? (top + bottom) / 2 : t->set.level;
    return top - bottom;
}

/* Admits up to `most` fresh points with less slack than `margin`, taking turns. Returns whether some may be waiting. */
static int admit_violators(trainer *t, double margin, int most) {
    int count = 0;
    for (int n = 0; n < t->count && count < most; n++) {
        t->next_to_admit = t->next_to_admit ? t->next_to_admit - 1 : t->count - 1;
        const svm_point *point = &t->set.points[t->listed[count] = t->next_to_admit];
        count += point->is_fresh && !point->is_member && slack(point, point->residual, t->set.level) < margin;
    }
    admit(&t->set, t->listed, count);
    return count == most;
}

/* Whether the sample has so many support vectors that sifting the other points would cost more than it saves. */
static int is_crowded(const trainer *t) {
    if (t->count > worth_all_rows(&t->set.kernel) || 4 * t->seen < t->count) return 0;
    int support = 0;
    for (int n = 0; n < t->seen; n++) support += t->set.points[n].beta != 0;
    return support > 0.4 * t->seen;
}

static double next_target(const trainer *t, double gap) { return fmax(t->tight, fmin(t->loose, gap / 10)); }

/* A linear round costs little, so it computes every residual afresh and keeps the working set small. */
static double finish_linear_round(trainer *t, int proving, double *intercept) {
    working_set *set = &t->set;
    for (int n = 0; n < t->count; n++) set->points[n].is_fresh = 0;
    gather_moved(t, 0);
    if (proving || !t->waiting) t->seen = proving ? t->count : smaller(2 * t->seen, t->count);
    if (t->seen == t->count) compute_all(t);
    else compute_near(t, 0, 0, t->seen);
    double gap = measure_gap(t, intercept);
    if (proving && gap <= set->problem->tolerance) return gap;

    shrink(set, fmin(0.1, gap));
    t->waiting = admit_violators(t, 0, (int)(2.5 * sqrt(t->count)) + 2 * set->kernel.dimensions);
    t->target = t->seen < t->count ? t->loose : next_target(t, gap);
    return gap;
}

static double finish_rbf_round(trainer *t, int proving, double *intercept) {
    const double near = 0.65;
    working_set *set = &t->set;
    int growing = !proving && t->seen < t->count, crowded = growing && is_crowded(t);
    for (int n = 0; n < t->count; n++) set->points[n].is_fresh = set->points[n].is_member;
    if (set->size < t->count) gather_moved(t, 0);
    if (proving) {
        if (set->size < t->count) compute_suspects(t);
        polish(t);
    } else if (growing) {
        int seen = t->seen;
        compute_near(t, near, seen, t->seen = crowded ? t->count : smaller(2 * seen, t->count));
    } else if (!t->has_base) {
        compute_all(t);
        t->has_base = 1;
    } else {
        compute_near(t, near, t->count, t->count);
    }
    double gap = measure_gap(t, intercept);
    if (proving && gap <= set->problem->tolerance) return gap;

    if (!crowded) shrink(set, fmin(0.2, gap) + t->doubt);
    admit_violators(t, crowded ? INFINITY : fmin(0.05, gap / 2), t->count);
    /* The dearer a residual is to compute, the fewer rough rounds are worth making. */
    if (crowded || proving || (!growing && gap < (set->kernel.dimensions + 16) / 60.0)) t->target = t->tight;
    else if (!growing) t->target = next_target(t, fmin(gap, 5 * t->target));
    return gap;
}

static void run_rounds(trainer *t, fs_svm_solution *solution) {
    enum { PATIENCE = 50 }; /* proofs in a row that may fail to narrow the gap */
    working_set *set = &t->set;
    const fs_svm_problem *problem = set->problem;
    for (t->seen = t->count; problem->shrinking && t->seen > FIRST_SAMPLE;) t->seen = (t->seen + 1) / 2;
    for (int n = 0; n < t->seen; n++) t->listed[n] = n;
    admit(set, t->listed, t->seen);
    t->tight = 0.9 * problem->tolerance;
    t->loose = fmax(t->tight, 0.3);
    t->target = t->seen < t->count ? t->loose : t->tight;

    double narrowest = INFINITY;
    int failed_proofs = 0;
    for (int stalled = 0; stalled < PATIENCE;) {
        /* Rounding errors build up in the working set, so a long solve is cut into rounds too. */
        int64_t budget = set->iterations + 20000 + 50 * (int64_t)t->count;
        optimise(set, t->target, budget < problem->max_iterations ? budget : problem->max_iterations);
        int exhausted = set->iterations >= problem->max_iterations, cut_short = set->iterations >= budget;
        int proving = exhausted || (t->seen == t->count && t->target == t->tight);
        if (set->abandoned) return;
        double gap = (set->kernel.linear ? finish_linear_round : finish_rbf_round)(t, proving, &solution->intercept);
        solution->converged = proving && gap <= problem->tolerance;
        if (solution->converged || exhausted || set->abandoned) return;
        set->stubborn |= cut_short || (proving && ++failed_proofs > 3);
        if (proving) stalled = gap < narrowest || cut_short ? 0 : stalled + 1, narrowest = fmin(narrowest, gap);
    }
}

int FS_TARGETED(fs_svm_train)(const fs_svm_problem *problem, fs_svm_host *host, void *workspace,
                              fs_svm_solution *solution) {
    fs_svm_side positive = problem->positive, negative = problem->negative;
    int count = negative.stop - negative.start + (holds(negative, positive.start) ? 0 : positive.stop - positive.start);
    trainer t = {.set = {.problem = problem, .host = host, .kernel = problem->kernel}};
    lay_out(&t, workspace, count, problem->kernel.dimensions, problem->cache_bytes);
    t.set.host_mode = fs_flush_subnormals();
    draw_points(&t);
    run_rounds(&t, solution);
    fs_restore_float_mode(t.set.host_mode);
    solution->iterations = t.set.iterations;
    for (const svm_point *point = t.set.points; point < t.set.points + count; point++)
        (point->highest > 0 ? positive : negative).coefficients[point->place] = point->beta;
    return t.set.abandoned;
}
