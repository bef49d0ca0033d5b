/* Solves one two-class problem in rounds: optimise the working set, compute residuals outside it, admit violators.
 *
 * Computing residuals is most of the cost, so the rounds spare it. They start on a sample that doubles, then look only
 * at points near the margin, and look at all points only to prove the result. */
#include <math.h>

#include "svm/smo.h"
#include "svm/tune.h"

/* Threads share a round's residuals in at most this many parts. */
enum { MOST_PARTS = 16 };

typedef struct {
    working_set set;
    int count;
    int precise; /* single precision proved too coarse, so residuals are computed in double */

    /* The points whose beta differs from the base. */
    int moved;
    int32_t *moved_rows;
    double *changes, *weights; /* by moved point; their sum in input space, for the linear kernel */
    float *moved_tiles, *rounded_changes;

    int32_t *listed; /* the points to compute or to admit */
    int span_start, span_stop, part_size;
    char *scratch;
    size_t scratch_bytes; /* for each part */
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
    t->scratch_bytes = fs_round_up(packed_floats(1, dimensions) * sizeof(double), FS_ALIGNMENT);
    t->scratch = FS_TAKE(&arena, char, t->scratch_bytes * MOST_PARTS);
    smo_lay_out(&t->set, &arena, count, dimensions, cache_bytes);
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
        t->set.points[n] = (svm_point){.lowest = positive ? 0 : -cost, .highest = positive ? cost : 0, .residual = label,
                                       .base_residual = label, .place = place, .row = problem->order[place]};
    }
}

static void gather_moved(trainer *t, int from_zero, int precise) {
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    memset(t->weights, 0, sizeof(double) * kernel->dimensions);
    t->moved = 0;
    for (const svm_point *point = t->set.points; point < t->set.points + t->count; point++) {
        double change = point->beta - (from_zero ? 0 : point->base_beta);
        if (change == 0) continue;
        if (kernel->linear) {
            for (int k = 0; k < kernel->dimensions; k++)
                t->weights[k] += change * (coordinate(rows, (size_t)point->row * kernel->dimensions + k) - kernel->centre[k]);
        } else if (!precise) {
            pack_point(kernel, rows, point->row, t->moved_tiles, t->moved);
        }
        t->moved_rows[t->moved] = point->row;
        t->rounded_changes[t->moved] = (float)change;
        t->changes[t->moved++] = change;
    }
}

static double linear_sum(const trainer *t, int row) {
    enum { WAYS = 8 };
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    size_t at = (size_t)row * kernel->dimensions;
    double sums[WAYS] = {0}, sum = 0;
    int k = 0;
    for (; k + WAYS <= kernel->dimensions; k += WAYS)
        for (int way = 0; way < WAYS; way++)
            sums[way] += t->weights[k + way] * (coordinate(rows, at + k + way) - kernel->centre[k + way]);
    for (; k < kernel->dimensions; k++) sum += t->weights[k] * (coordinate(rows, at + k) - kernel->centre[k]);
    for (int way = 0; way < WAYS; way++) sum += sums[way];
    return sum;
}

/* sums[lane] = the sum over moved points of change x K, for up to a tile of points. */
static void sum_moved(const trainer *t, const int32_t *listed, int count, int precise, void *tile, double sums[TILE]) {
    const fs_svm_kernel *kernel = &t->set.kernel;
    fs_svm_rows rows = t->set.problem->rows;
    const svm_point *points = t->set.points;
    memset(sums, 0, TILE * sizeof *sums);
    if (kernel->linear) {
        for (int lane = 0; lane < count; lane++) sums[lane] = linear_sum(t, points[listed[lane]].row);
    } else if (precise) {
        for (int lane = 0; lane < count; lane++) pack_precisely(kernel, rows, points[listed[lane]].row, tile, lane);
        for (int m = 0; m < t->moved; m++) {
            double values[TILE];
            kernel_precisely(kernel, rows, t->moved_rows[m], tile, values);
            for (int lane = 0; lane < TILE; lane++) sums[lane] += t->changes[m] * values[lane];
        }
    } else {
        enum { RUN = 48 }; /* terms added in single precision */
        for (int lane = 0; lane < count; lane++) pack_point(kernel, rows, points[listed[lane]].row, tile, lane);
        for (int start = 0; start < t->moved; start += RUN) {
            vf values[RUN][TILE_VECTORS], run[TILE_VECTORS] = {0};
            int size = smaller(RUN, t->moved - start);
            kernel_block(kernel, t->moved_tiles + packed_at(start, kernel->dimensions), size, tile, (float *)values);
            for (int m = 0; m < size; m++) EACH_VECTOR(v) run[v] += t->rounded_changes[start + m] * values[m][v];
            EACH_VECTOR(v) vf_add_to_doubles(sums + v * FS_LANES, run[v]);
        }
    }
}

static void compute_part(void *data, int part) {
    trainer *t = data;
    fs_float_mode mode = fs_flush_subnormals();
    int start = t->span_start + part * t->part_size, stop = smaller(start + t->part_size, t->span_stop);
    for (; start < stop; start += TILE) {
        double sums[TILE];
        int count = smaller(TILE, stop - start);
        sum_moved(t, t->listed + start, count, t->precise, t->scratch + part * t->scratch_bytes, sums);
        for (int lane = 0; lane < count; lane++) {
            svm_point *point = &t->set.points[t->listed[start + lane]];
            point->residual = point->base_residual - sums[lane];
            point->is_fresh = 1;
        }
    }
    fs_restore_float_mode(mode);
}

/* Brings the first `count` listed points' residuals up to date. */
static void compute_listed(trainer *t, int count) {
    const double span_work = 2e9, threaded_work = 2e7;
    working_set *set = &t->set;
    double each = (set->kernel.dimensions + 16.0) * (set->kernel.linear ? 16 : (t->moved + 32.0) * (t->precise ? 4 : 1));
    int span = whole_tiles((int)(span_work / each) + MOST_PARTS * TILE);
    STAT(t->precise ? 3 : 2, (double)count * t->moved);
    for (t->span_start = 0; t->span_start < count && !set->abandoned; t->span_start = t->span_stop) {
        int size = smaller(span, count - t->span_start);
        int threaded = set->host->threads > 1 && size * each > threaded_work;
        int parts = threaded ? smaller(MOST_PARTS, 4 * set->host->threads) : 1;
        t->span_stop = t->span_start + size;
        t->part_size = whole_tiles((size + parts - 1) / parts);
        if (threaded) set->abandoned = set->host->spread(set->host, compute_part, t, parts);
        else compute_part(t, 0);
        smo_spend(set, size * each);
    }
}

/* Computes the stale points among the first `seen` that had less slack than `margin`, and those from there to `stop`. */
static void compute_near(trainer *t, double margin, int seen, int stop) {
    int count = 0;
    for (int n = 0; n < stop; n++) {
        const svm_point *point = &t->set.points[n];
        t->listed[count] = n;
        count += !point->is_fresh && (n >= seen || slack(point, point->residual, t->set.level) < margin);
    }
    compute_listed(t, count);
}

/* Computes every point that could violate the optimality conditions. */
static void compute_all(trainer *t) {
    svm_point *points = t->set.points;
    int count = 0, stale = 0;
    if (!t->set.kernel.linear) {
        for (int n = 0; n < t->count; n++)
            if (!points[n].is_fresh && points[n].beta != points[n].base_beta) t->listed[count++] = n;
        compute_listed(t, count);
        /* An RBF point has unit length in feature space, so no residual moved further than the weight vector did. */
        double squared = 0, rounding = t->set.problem->tolerance / 4;
        for (int n = 0; n < t->count; n++) {
            double change = points[n].beta - points[n].base_beta;
            squared += change * (points[n].base_residual - points[n].residual) + fabs(change) * rounding;
        }
        double reach = sqrt(fabs(squared)) + t->set.problem->tolerance;
        count = 0;
        for (int n = 0; n < t->count; n++) {
            stale += !points[n].is_fresh;
            if (!points[n].is_fresh && slack(&points[n], points[n].base_residual, t->set.level) < reach) t->listed[count++] = n;
        }
    }
    if (count < 0.75 * stale) {
        compute_listed(t, count);
        return;
    }
    compute_near(t, 0, 0, t->count);
    for (int n = 0; n < t->count; n++) points[n].base_beta = points[n].beta, points[n].base_residual = points[n].residual;
}

/* Whether rounding has moved residuals by a fair part of the tolerance, as it does when C is large. */
static int is_too_coarse(trainer *t) {
    working_set *set = &t->set;
    double squares = 0, allowed = set->problem->tolerance / 8, sums[TILE];
    for (int n = 0; n < t->count; n++) squares += set->points[n].beta * set->points[n].beta;
    if (!set->kernel.spread_out && 5e-7 * sqrt(squares) < allowed) return 0;
    int32_t probes[TILE];
    int count = smaller(TILE, set->size);
    for (int lane = 0; lane < count; lane++) probes[lane] = set->point_of[(int64_t)lane * set->size / count];
    gather_moved(t, 1, 1);
    sum_moved(t, probes, count, 1, t->scratch, sums);
    for (int lane = 0; lane < count; lane++) {
        const svm_point *point = &set->points[probes[lane]];
        if (fabs(label_of(point) - sums[lane] - point->residual) > allowed) return 1;
    }
    return 0;
}

static void become_precise(trainer *t) {
    t->precise = t->set.kernel.spread_out = 1;
    for (int member = 0; member < t->set.size; member++) cache_release(&t->set.cache, member);
    for (svm_point *point = t->set.points; point < t->set.points + t->count; point++)
        point->base_beta = point->is_fresh = 0, point->base_residual = label_of(point);
    gather_moved(t, 0, 1);
    compute_near(t, 0, 0, t->count);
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

static void admit_violators(trainer *t, double margin) {
    int count = 0;
    for (int n = 0; n < t->count; n++) {
        const svm_point *point = &t->set.points[n];
        t->listed[count] = n;
        count += point->is_fresh && !point->is_member && slack(point, point->residual, t->set.level) < margin;
    }
    smo_admit(&t->set, t->listed, count);
}

static void run_rounds(trainer *t, fs_svm_solution *solution) {
    enum { PATIENCE = 50 }; /* proofs in a row that may fail to narrow the gap */
    working_set *set = &t->set;
    const fs_svm_problem *problem = set->problem;
    const double tight = 0.9 * problem->tolerance, loose = fmax(tight, P(3, 0.3));
    int seen = t->count, stalled = 0;
    while (problem->shrinking && seen > P(4, 1500)) seen = (seen + 1) / 2;
    for (int n = 0; n < seen; n++) t->listed[n] = n;
    smo_admit(set, t->listed, seen);

    double target = seen < t->count ? loose : tight, narrowest = INFINITY;
    for (;;) {
        /* Rounding errors build up in the working set, so a long solve is cut into rounds too. */
        int64_t budget = set->iterations + 100000 + 100 * (int64_t)t->count;
        smo_solve(set, target, budget < problem->max_iterations ? budget : problem->max_iterations);
        int exhausted = set->iterations >= problem->max_iterations;
        int proving = exhausted || (seen == t->count && target == tight), outside = t->count - set->size;
        for (int n = 0; n < t->count; n++) set->points[n].is_fresh = set->points[n].is_member && !t->precise;
        if (outside || t->precise) gather_moved(t, 0, t->precise);
        if (proving) {
            if (t->precise) compute_near(t, P(5, 0.3), t->count, t->count);
            if (outside || t->precise) compute_all(t);
            if (!t->precise && is_too_coarse(t)) become_precise(t);
        } else {
            int grown = smaller(2 * seen, t->count);
            compute_near(t, set->kernel.linear ? INFINITY : P(5, 0.3), seen, grown);
            seen = grown;
        }
        double gap = measure_gap(t, &solution->intercept);
        TRACE;
        solution->converged = proving && gap <= problem->tolerance;
        if (proving) stalled = gap < narrowest || set->iterations >= budget ? 0 : stalled + 1, narrowest = fmin(narrowest, gap);
        if (solution->converged || exhausted || set->abandoned || stalled > PATIENCE) return;

        target = seen < t->count ? loose : proving || gap < P(6, 0.5) ? tight : fmax(tight, fmin(P(7, 0.1) * gap, fmin(loose, target / 2)));
        smo_shrink(set, fmin(P(8, 0.2), gap), set->size / 8 + 1);
        admit_violators(t, fmin(P(9, 0.05), gap / 2));
    }
}

int FS_TARGETED(fs_svm_train)(const fs_svm_problem *problem, fs_svm_host *host, void *workspace,
                              fs_svm_solution *solution) {
    fs_svm_side positive = problem->positive, negative = problem->negative;
    int count = negative.stop - negative.start + (holds(negative, positive.start) ? 0 : positive.stop - positive.start);
    trainer t = {.set = {.problem = problem, .host = host, .kernel = problem->kernel}, .precise = problem->kernel.linear};
    lay_out(&t, workspace, count, problem->kernel.dimensions, problem->cache_bytes);
    fs_float_mode mode = fs_flush_subnormals();
    draw_points(&t);
    run_rounds(&t, solution);
    fs_restore_float_mode(mode);
    solution->iterations = t.set.iterations;
    for (const svm_point *point = t.set.points; point < t.set.points + count; point++)
        (point->highest > 0 ? positive : negative).coefficients[point->place] = point->beta;
    return t.set.abandoned;
}
