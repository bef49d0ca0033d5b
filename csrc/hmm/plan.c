#include "hmm/plan.h"

/* A term that arcs into the current block could join. */
typedef struct {
    int32_t block, votes, term;
    uint32_t taken_lanes;
} candidate;

typedef struct {
    int32_t *first_into;         /* states + 1: where each state's arcs begin in `arcs` */
    int32_t *arcs, *queue;       /* arcs, sorted by target; states */
    candidate *shifted, *spread; /* by the source of lane 0, plus FS_LANES; by source */
} planner;

static planner lay_out_planner(const fs_graph *graph, fs_arena *arena) {
    planner p;
    p.first_into = FS_TAKE(arena, int32_t, graph->n_states + 2);
    p.arcs = FS_TAKE(arena, int32_t, graph->n_arcs);
    p.queue = FS_TAKE(arena, int32_t, graph->n_states);
    p.shifted = FS_TAKE(arena, candidate, graph->n_states + FS_LANES);
    p.spread = FS_TAKE(arena, candidate, graph->n_states);
    return p;
}

size_t planning_bytes(const fs_graph *graph) {
    fs_arena arena = fs_arena_on(NULL);
    lay_out_planner(graph, &arena);
    return fs_arena_bytes(&arena);
}

static planner start_planner(const fs_graph *graph, void *scratch) {
    fs_arena arena = fs_arena_on(scratch);
    planner p = lay_out_planner(graph, &arena);
    memset(p.first_into, 0, sizeof(int32_t) * (size_t)(graph->n_states + 2));
    for (int32_t arc = 0; arc < graph->n_arcs; arc++) p.first_into[graph->targets[arc] + 2]++;
    for (int32_t state = 0; state < graph->n_states; state++) p.first_into[state + 2] += p.first_into[state + 1];
    for (int32_t arc = 0; arc < graph->n_arcs; arc++) p.arcs[p.first_into[graph->targets[arc] + 1]++] = arc;
    return p;
}

static void vote(candidate *c, int32_t block_index) {
    if (c->block != block_index) *c = (candidate){.block = block_index, .taken_lanes = UINT32_MAX};
    c->votes++;
}

static float clamped(float log_weight) { return log_weight > DEAD ? log_weight : DEAD; }

static bool is_dense(const fs_graph *graph) {
    if (graph->n_states < 12 || graph->n_arcs < (int64_t)graph->n_states * graph->n_states / 3) return false;
    for (int32_t arc = 0; arc < graph->n_arcs; arc++)
        if (graph->log_weights[arc] > 2) return false; /* it could lift what plain floats drop into significance */
    return true;
}

/* Gives each arc to whichever of its two possible terms more arcs could share, and returns the number of terms.
 * With `plan` NULL it only counts. */
static int32_t group_arcs(const fs_graph *graph, const planner *p, fs_graph_plan *plan, int64_t *slots) {
    memset(p->shifted, -1, sizeof(candidate) * (size_t)(graph->n_states + FS_LANES));
    memset(p->spread, -1, sizeof(candidate) * (size_t)graph->n_states);
    const bool dense = is_dense(graph);
    int32_t n_terms = 0;
    for (int32_t low = 0, b = 0; low < graph->n_states; low += FS_LANES, b++) {
        int32_t high = low + FS_LANES < graph->n_states ? low + FS_LANES : graph->n_states;
        for (int32_t i = p->first_into[low]; i < p->first_into[high]; i++) {
            int32_t source = graph->sources[p->arcs[i]], lane = graph->targets[p->arcs[i]] - low;
            vote(&p->shifted[source - lane + FS_LANES], b);
            vote(&p->spread[source], b);
        }
        int32_t firsts[2];
        for (int spreading = 0; spreading < 2; spreading++) {
            firsts[spreading] = n_terms;
            for (int32_t i = p->first_into[low]; i < p->first_into[high]; i++) {
                int32_t arc = p->arcs[i], source = graph->sources[arc], lane = graph->targets[arc] - low;
                candidate *shifted = &p->shifted[source - lane + FS_LANES], *spread = &p->spread[source];
                if ((dense || spread->votes >= shifted->votes) != spreading) continue;
                candidate *chosen = spreading ? spread : shifted;
                if (chosen->taken_lanes >> lane & 1) { /* new, or a parallel arc holds the lane */
                    chosen->term = n_terms++;
                    chosen->taken_lanes = 0;
                    if (plan) plan->sources[chosen->term] = spreading ? source : source - lane;
                }
                chosen->taken_lanes |= 1u << lane;
                if (!plan) continue;
                slots[arc] = (int64_t)chosen->term * FS_LANES + lane;
                plan->log_weights[chosen->term][lane] = clamped(graph->log_weights[arc]);
            }
        }
        if (plan) plan->blocks[b] = (block){.first_term = firsts[0], .first_spread = firsts[1], .last_term = n_terms};
    }
    return n_terms;
}

static fs_graph_plan lay_out_plan(const fs_graph *graph, int32_t n_terms, fs_arena *arena) {
    fs_graph_plan plan = {.n_states = graph->n_states, .n_terms = n_terms, .dense = is_dense(graph)};
    plan.n_blocks = (graph->n_states + FS_LANES - 1) / FS_LANES;
    plan.one_block = plan.n_blocks == 1;
    plan.blocks = FS_TAKE(arena, block, plan.n_blocks);
    plan.emits = FS_TAKE(arena, int32_t, plan.n_blocks * FS_LANES);
    plan.start = FS_TAKE(arena, vf, plan.n_blocks);
    plan.final = FS_TAKE(arena, vf, plan.n_blocks);
    plan.frames_to_end = FS_TAKE(arena, vi, plan.n_blocks);
    plan.sources = FS_TAKE(arena, int32_t, n_terms);
    plan.log_weights = FS_TAKE(arena, vf, n_terms);
    plan.weights = FS_TAKE(arena, wide, n_terms);
    plan.plain_weights = FS_TAKE(arena, vf, plan.dense ? n_terms : 0);
    return plan;
}

size_t measure_plan(const fs_graph *graph, void *scratch) {
    planner p = start_planner(graph, scratch);
    fs_arena arena = fs_arena_on(NULL);
    FS_TAKE(&arena, fs_graph_plan, 1);
    lay_out_plan(graph, group_arcs(graph, &p, NULL, NULL), &arena);
    return fs_arena_bytes(&arena);
}

static void place_states(const fs_graph *graph, fs_graph_plan *plan) {
    plan->start_low = plan->n_blocks;
    for (int32_t b = 0; b < plan->n_blocks; b++) {
        block *here = &plan->blocks[b];
        here->column = graph->emits[b * FS_LANES];
        for (int lane = 0; lane < FS_LANES; lane++) {
            int32_t state = b * FS_LANES + lane;
            bool real = state < graph->n_states;
            plan->emits[state] = real ? graph->emits[state] : 0;
            plan->start[b][lane] = real ? clamped(graph->start[state]) : DEAD;
            plan->final[b][lane] = real ? clamped(graph->final[state]) : DEAD;
            if (real && graph->emits[state] - lane != here->column) here->column = -1;
        }
        if (vi_bits(plan->start[b] > BARELY_ALIVE)) {
            if (b < plan->start_low) plan->start_low = b;
            plan->start_high = b + 1;
        }
        if (here->last_term - here->first_term > plan->most_terms)
            plan->most_terms = here->last_term - here->first_term;
    }
}

static void find_reach(const fs_graph *graph, fs_graph_plan *plan) {
    block *blocks = plan->blocks;
    for (int32_t b = 0; b < plan->n_blocks; b++) blocks[b].reach_low = plan->n_blocks;
    for (int32_t arc = 0; arc < graph->n_arcs; arc++) {
        block *from = &blocks[graph->sources[arc] / FS_LANES];
        int32_t to = graph->targets[arc] / FS_LANES;
        if (to < from->reach_low) from->reach_low = to;
        if (to >= from->reach_high) from->reach_high = to + 1;
    }
    for (int32_t up = 1, down = plan->n_blocks - 2; down >= 0; up++, down--) {
        if (blocks[up - 1].reach_high > blocks[up].reach_high) blocks[up].reach_high = blocks[up - 1].reach_high;
        if (blocks[down + 1].reach_low < blocks[down].reach_low) blocks[down].reach_low = blocks[down + 1].reach_low;
    }
}

/* Breadth first, backwards from the final states. */
static void find_distances(const fs_graph *graph, const planner *p, fs_graph_plan *plan) {
    int32_t *distances = (int32_t *)plan->frames_to_end, queued = 0;
    for (int32_t state = 0; state < plan->n_blocks * FS_LANES; state++) {
        bool is_final = state < graph->n_states && graph->final[state] > BARELY_ALIVE;
        distances[state] = is_final ? 0 : INT32_MAX;
        if (is_final) p->queue[queued++] = state;
    }
    plan->shortest_path = -1;
    for (int32_t next = 0; next < queued; next++) {
        int32_t state = p->queue[next];
        if (plan->shortest_path < 0 && graph->start[state] > BARELY_ALIVE) plan->shortest_path = distances[state] + 1;
        for (int32_t i = p->first_into[state]; i < p->first_into[state + 1]; i++) {
            int32_t source = graph->sources[p->arcs[i]];
            if (distances[source] != INT32_MAX || !(graph->log_weights[p->arcs[i]] > BARELY_ALIVE)) continue;
            distances[source] = distances[state] + 1;
            p->queue[queued++] = source;
        }
    }
}

const fs_graph_plan *build_plan(const fs_graph *graph, void *scratch, void *memory, int64_t *slots) {
    planner p = start_planner(graph, scratch);
    fs_arena arena = fs_arena_on(memory);
    fs_graph_plan *plan = FS_TAKE(&arena, fs_graph_plan, 1);
    *plan = lay_out_plan(graph, group_arcs(graph, &p, NULL, NULL), &arena);
    for (int32_t term = 0; term < plan->n_terms; term++) plan->log_weights[term] = vf_splat(DEAD);
    group_arcs(graph, &p, plan, slots);
    for (int32_t term = 0; term < plan->n_terms; term++) {
        wide weight = wide_from_log(plan->log_weights[term]);
        plan->weights[term] = wide_normalised(weight.mantissa, weight.exponent);
        if (plan->dense) plan->plain_weights[term] = wide_to_float(plan->weights[term], 0);
    }
    plan->work_per_block = 1 + plan->n_terms / plan->n_blocks / 8;
    place_states(graph, plan);
    find_reach(graph, plan);
    find_distances(graph, &p, plan);
    return plan;
}
