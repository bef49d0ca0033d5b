"""Bindings for csrc/hmm."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastspeech._native.memory cimport allocate
from fastspeech._native.target cimport kernels

import numpy as np

from fastspeech._native.threads import stop_if_abandoned


cdef extern from "fastspeech.h" nogil:
    ctypedef bint c_bool "bool"

    ctypedef struct fs_graph:
        int32_t n_states, n_arcs
        const int32_t *emits
        const float *start
        const float *final
        const int32_t *sources
        const int32_t *targets
        const float *log_weights

    ctypedef struct fs_sequence:
        const float *scores
        ptrdiff_t n_frames, n_columns
        float beam
        int32_t previous, frames_after
        c_bool (*interrupted)(void *) noexcept nogil
        void *context

    ctypedef struct fs_occupancy:
        float *posteriors
        double *slot_counts
        double *start_counts

    ctypedef enum fs_hmm_status:
        FS_HMM_DONE, FS_HMM_NO_PATH, FS_HMM_NO_ROOM, FS_HMM_INTERRUPTED

    ctypedef struct fs_graph_plan

    ctypedef struct fs_hmm_kernels:
        size_t (*scratch_bytes)(const fs_graph *) noexcept nogil
        size_t (*plan_bytes)(const fs_graph *, void *) noexcept nogil
        const fs_graph_plan *(*plan)(const fs_graph *, void *, void *, int64_t *) noexcept nogil
        size_t (*n_slots)(const fs_graph_plan *) noexcept nogil
        int32_t (*shortest_path)(const fs_graph_plan *) noexcept nogil
        size_t (*workspace_bytes)(const fs_graph_plan *, ptrdiff_t, ptrdiff_t, c_bool) noexcept nogil
        fs_hmm_status (*viterbi)(
            const fs_graph_plan *, const fs_sequence *, double *, int32_t *, double *, void *, size_t
        ) noexcept nogil
        fs_hmm_status (*forward_backward)(
            const fs_graph_plan *, const fs_sequence *, double *, const fs_occupancy *, void *, size_t
        ) noexcept nogil


cdef enum:
    FIRST_BEAM_WIDTH = 256


cdef class Plan:
    """A graph, arranged for the kernels."""

    cdef const fs_hmm_kernels *run
    cdef const fs_graph_plan *plan
    cdef void *memory
    cdef readonly Py_ssize_t n_states, n_columns, n_slots, shortest_path
    cdef readonly object slots

    def __cinit__(self, const int32_t[::1] emits, const int32_t[::1] sources, const int32_t[::1] targets,
                  const float[::1] log_weights, const float[::1] start, const float[::1] final):
        cdef Py_ssize_t n_states = emits.shape[0], n_arcs = sources.shape[0], i
        if not 0 < n_states == start.shape[0] == final.shape[0]:
            raise ValueError("A graph needs a column, a start weight and a final weight for each state.")
        if not n_arcs == targets.shape[0] == log_weights.shape[0]:
            raise ValueError("A graph needs a source, a target and a weight for each arc.")
        for i in range(n_states):
            if emits[i] < 0 or not (start[i] < 1e20 and final[i] < 1e20):
                raise ValueError(f"State {i} has a negative column, or a weight that is NaN or infinite.")
            self.n_columns = max(self.n_columns, <Py_ssize_t>emits[i] + 1)
        for i in range(n_arcs):
            if not (0 <= sources[i] < n_states and 0 <= targets[i] < n_states and log_weights[i] < 1e20):
                raise ValueError(f"Arc {i} leaves the graph, or has a weight that is NaN or infinite.")
        cdef fs_graph graph = fs_graph(
            n_states, n_arcs, &emits[0], &start[0], &final[0], &sources[0], &targets[0], &log_weights[0]
        )
        self.slots = np.empty(n_arcs, np.int64)
        cdef int64_t[::1] slots = self.slots
        self.run = <const fs_hmm_kernels *>kernels().hmm
        cdef void *scratch = allocate(self.run.scratch_bytes(&graph))
        try:
            self.memory = allocate(self.run.plan_bytes(&graph, scratch))
            self.plan = self.run.plan(&graph, scratch, self.memory, &slots[0])
        finally:
            PyMem_RawFree(scratch)
        self.n_states = n_states
        self.n_slots = self.run.n_slots(self.plan)
        self.shortest_path = self.run.shortest_path(self.plan)

    def __dealloc__(self):
        PyMem_RawFree(self.memory)


cdef c_bool interrupted(void *context) noexcept with gil:
    try:
        PyErr_CheckSignals()
        stop_if_abandoned()
    except BaseException as error:
        (<list>context).append(error)
        return True
    return False


def search(Plan graph not None, const float[:, ::1] scores, const int64_t[::1] lengths, double[::1] totals, *,
           bint sums, float beam=INFINITY, int32_t previous=-1, int32_t frames_after=0,
           int32_t[::1] path=None, double[:, ::1] endings=None,
           float[:, ::1] posteriors=None, double[::1] slot_counts=None, double[::1] start_counts=None):
    """Run Viterbi, or with `sums` forward-backward, on each sequence, and fill the outputs that are given.

    A sequence without a path gets the total -inf, the states -1 and the posteriors 0.
    """
    cdef Py_ssize_t n_frames = scores.shape[0], n_columns = scores.shape[1], i, at = 0, longest = 0
    for i in range(lengths.shape[0]):
        at = at + lengths[i] if 0 <= lengths[i] <= n_frames else n_frames + 1
        longest = max(longest, lengths[i])
    if at != n_frames or totals.shape[0] != lengths.shape[0]:
        raise ValueError("The lengths do not add up to the frames.")
    if n_columns < graph.n_columns:
        raise ValueError(f"The graph reads {graph.n_columns} columns, but the scores have {n_columns}.")
    if not (beam > 0 and -1 <= previous < graph.n_states and frames_after >= 0):
        raise ValueError("The beam, the previous state or the number of frames to come is out of range.")
    if (path is not None and path.shape[0] != n_frames) or (
        endings is not None and (endings.shape[0] != lengths.shape[0] or endings.shape[1] != graph.n_states)
    ) or (posteriors is not None and (
        posteriors.shape[0] != n_frames or posteriors.shape[1] != n_columns or slot_counts is None
        or start_counts is None or slot_counts.shape[0] != graph.n_slots or start_counts.shape[0] != graph.n_states
    )):
        raise ValueError("An output has the wrong shape.")

    errors = []
    cdef fs_sequence sequence = fs_sequence(
        NULL, 0, n_columns, beam, previous, frames_after, interrupted, <void *>errors
    )
    cdef bint remembers = posteriors is not None if sums else path is not None
    cdef bint wants_endings = endings is not None
    cdef fs_occupancy occupancy
    if sums and remembers:
        occupancy = fs_occupancy(NULL, &slot_counts[0], &start_counts[0])
    cdef Py_ssize_t width = graph.n_states if beam == INFINITY else FIRST_BEAM_WIDTH
    cdef size_t size = 0
    cdef void *workspace = NULL
    cdef fs_hmm_status status = FS_HMM_NO_ROOM
    at = i = 0
    with nogil:
        while i < lengths.shape[0] and status != FS_HMM_INTERRUPTED:
            if status == FS_HMM_NO_ROOM:
                PyMem_RawFree(workspace)
                size = graph.run.workspace_bytes(graph.plan, longest * remembers, width, sums)
                workspace = PyMem_RawMalloc(size)
                if workspace == NULL:
                    break
                width *= 4
            sequence.scores, sequence.n_frames = &scores[at, 0], lengths[i]
            if lengths[i] == 0:
                status = FS_HMM_NO_PATH
            elif sums:
                occupancy.posteriors = &posteriors[at, 0] if remembers else NULL
                status = graph.run.forward_backward(
                    graph.plan, &sequence, &totals[i], &occupancy if remembers else NULL, workspace, size
                )
            else:
                status = graph.run.viterbi(
                    graph.plan, &sequence, &totals[i], &path[at] if remembers else NULL,
                    &endings[i, 0] if wants_endings else NULL, workspace, size
                )
            if status == FS_HMM_NO_PATH:
                totals[i] = -INFINITY
                if remembers and sums:
                    memset(&posteriors[at, 0], 0, lengths[i] * n_columns * sizeof(float))
                elif remembers:
                    memset(&path[at], -1, lengths[i] * sizeof(int32_t))
            if status != FS_HMM_NO_ROOM:
                at += lengths[i]
                i += 1
        PyMem_RawFree(workspace)
    if errors:
        raise errors[0]
    if i < lengths.shape[0]:
        raise MemoryError(f"Could not get {size // 1000000} MB to search {longest} frames. Cut the sequence up.")
