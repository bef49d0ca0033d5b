"""Bindings for csrc/gaussian."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t

from fastspeech._native.memory cimport allocate
from fastspeech._native.target cimport kernels

import numpy as np


cdef extern from "fastspeech.h" nogil:
    ctypedef bint c_bool "bool"
    enum:
        FS_SEED_TRIALS
        FS_SEED_PADDING

    ctypedef struct fs_mixtures:
        int n_dims, n_pdfs
        c_bool full
        const int32_t *offsets
        const double *weights
        const double *means
        const double *whiteners

    ctypedef struct fs_frames:
        const void *values
        c_bool is_double
        ptrdiff_t count

    ctypedef struct fs_membership:
        const float *posteriors
        const int32_t *assignments

    ctypedef struct fs_mixture_stats:
        double *counts
        double *first
        double *second
        double log_likelihood

    ctypedef struct fs_gaussian_plan

    ctypedef struct fs_gaussian_kernels:
        size_t (*plan_bytes)(const fs_mixtures *) noexcept nogil
        const fs_gaussian_plan *(*plan)(const fs_mixtures *, void *) noexcept nogil
        size_t (*workspace_bytes)(const fs_gaussian_plan *) noexcept nogil
        c_bool (*score)(const fs_gaussian_plan *, const fs_frames *, float *, void *) noexcept nogil
        c_bool (*classify)(const fs_gaussian_plan *, const fs_frames *, float *, int32_t *, void *) noexcept nogil
        c_bool (*accumulate)(
            const fs_gaussian_plan *, const fs_frames *, const fs_membership *, fs_mixture_stats *, void *
        ) noexcept nogil
        ptrdiff_t (*add_centre)(const float *, int, ptrdiff_t, const double *, float *, float *) noexcept nogil
        size_t (*whitening_bytes)(int) noexcept nogil
        c_bool (*whiten)(const double *, int, double *, void *) noexcept nogil


cdef class Scorer:
    """A packed bank of mixtures. Methods take contiguous float32 or float64 frames, and say if all are finite."""

    cdef const fs_gaussian_kernels *run
    cdef const fs_gaussian_plan *plan
    cdef void *memory
    cdef Py_ssize_t n_dims, n_pdfs, n_components, first_size, second_size

    def __cinit__(self, const int32_t[::1] offsets, const double[::1] weights, const double[:, ::1] means,
                  const double[::1] whiteners, bint full):
        self.n_pdfs, self.n_components, self.n_dims = offsets.shape[0] - 1, means.shape[0], means.shape[1]
        self.second_size = self.n_components * self.n_dims * (self.n_dims if full else 1)
        if self.n_pdfs < 1 or self.n_dims < 1 or offsets[0] != 0 or offsets[self.n_pdfs] != self.n_components:
            raise ValueError("The mixtures' sizes do not add up to their components.")
        if weights.shape[0] != self.n_components or whiteners.shape[0] != self.second_size:
            raise ValueError("The weights, means and variances differ in shape.")
        cdef Py_ssize_t pdf
        for pdf in range(self.n_pdfs):
            if offsets[pdf + 1] <= offsets[pdf]:
                raise ValueError("A mixture has no components.")
        self.first_size = offsets[1]
        cdef fs_mixtures mixtures = fs_mixtures(
            self.n_dims, self.n_pdfs, full, &offsets[0], &weights[0], &means[0, 0], &whiteners[0]
        )
        self.run = <const fs_gaussian_kernels *>kernels().gaussian
        self.memory = allocate(self.run.plan_bytes(&mixtures))
        self.plan = self.run.plan(&mixtures, self.memory)

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    cdef fs_frames _frames(self, X) except *:
        """The caller's reference keeps the array alive."""
        cdef const float[:, ::1] single
        cdef const double[:, ::1] wide
        if X.shape[1] != self.n_dims:
            raise ValueError(f"The frames have {X.shape[1]} values, but the model has {self.n_dims}.")
        if X.itemsize == 8:
            wide = X
            return fs_frames(&wide[0, 0], True, wide.shape[0])
        single = X
        return fs_frames(&single[0, 0], False, single.shape[0])

    def score(self, X, float[:, ::1] scores):
        cdef fs_frames frames = self._frames(X)
        if scores.shape[0] != frames.count or scores.shape[1] != self.n_pdfs:
            raise ValueError("The scores must be (frames, pdfs).")
        cdef void *workspace = allocate(self.run.workspace_bytes(self.plan))
        with nogil:
            finite = self.run.score(self.plan, &frames, &scores[0, 0], workspace)
            PyMem_RawFree(workspace)
        return finite

    def classify(self, X, float[:, ::1] posteriors, int32_t[::1] best):
        cdef fs_frames frames = self._frames(X)
        if posteriors is not None and (posteriors.shape[0] != frames.count or posteriors.shape[1] != self.first_size):
            raise ValueError("The posteriors must be (frames, components).")
        if best is not None and best.shape[0] != frames.count:
            raise ValueError("There must be one best component for each frame.")
        cdef float *posteriors_out = NULL if posteriors is None else &posteriors[0, 0]
        cdef int32_t *best_out = NULL if best is None else &best[0]
        cdef void *workspace = allocate(self.run.workspace_bytes(self.plan))
        with nogil:
            finite = self.run.classify(self.plan, &frames, posteriors_out, best_out, workspace)
            PyMem_RawFree(workspace)
        return finite

    def accumulate(self, X, const float[:, ::1] posteriors, const int32_t[::1] assignments, double[::1] sums):
        """Adds to `sums`: the log-likelihood, the counts, the first moments, then the second."""
        cdef fs_frames frames = self._frames(X)
        cdef fs_membership membership = fs_membership(NULL, NULL)
        if posteriors is not None:
            if posteriors.shape[0] != frames.count or posteriors.shape[1] != self.n_pdfs:
                raise ValueError("The posteriors must be (frames, pdfs).")
            membership.posteriors = &posteriors[0, 0]
        if assignments is not None:
            if assignments.shape[0] != frames.count:
                raise ValueError("There must be one assignment for each frame.")
            membership.assignments = &assignments[0]
        cdef Py_ssize_t second_at = 1 + self.n_components * (1 + self.n_dims)
        if sums.shape[0] != second_at + self.second_size:
            raise ValueError("The statistics belong to other mixtures.")
        cdef fs_mixture_stats stats = fs_mixture_stats(&sums[1], &sums[1 + self.n_components], &sums[second_at], 0)
        cdef void *workspace = allocate(self.run.workspace_bytes(self.plan))
        with nogil:
            finite = self.run.accumulate(self.plan, &frames, &membership, &stats, workspace)
            PyMem_RawFree(workspace)
        sums[0] += stats.log_likelihood
        return finite


def whiten(const double[:, :, ::1] covariances not None):
    """The covariances' whiteners, and the indices of those that have none, not being positive definite."""
    cdef const fs_gaussian_kernels *run = <const fs_gaussian_kernels *>kernels().gaussian
    cdef Py_ssize_t count = covariances.shape[0], n_dims = covariances.shape[1], at = 0
    if not 0 < n_dims == covariances.shape[2]:
        raise ValueError("A covariance must be square.")
    whiteners, singular = np.empty((count, n_dims, n_dims)), []
    cdef double[:, :, ::1] out = whiteners
    cdef void *workspace = allocate(run.whitening_bytes(n_dims))
    with nogil:
        for at in range(count):
            if not run.whiten(&covariances[at, 0, 0], n_dims, &out[at, 0, 0], workspace):
                with gil:
                    singular.append(at)
    PyMem_RawFree(workspace)
    return whiteners, singular


def seed_centres(points, Py_ssize_t n_centres, generator):
    """The rows of `points`, which are centred and scaled, that greedy k-means++ picks."""
    cdef const fs_gaussian_kernels *run = <const fs_gaussian_kernels *>kernels().gaussian
    n_points, n_dims = points.shape
    cdef Py_ssize_t count = (n_points + FS_SEED_PADDING - 1) // FS_SEED_PADDING * FS_SEED_PADDING, centre
    chosen = np.full(n_centres, generator.integers(n_points), np.intp)
    padded, distances = np.zeros((n_dims, count), np.float32), np.zeros(count, np.float32)
    padded[:, :n_points] = points.T
    distances[:n_points] = np.square(points - points[chosen[0]]).sum(axis=1)
    cdef Py_ssize_t[::1] rows = chosen
    cdef const float[:, ::1] columns = padded
    cdef float[::1] closest = distances, scratch = np.empty(FS_SEED_TRIALS * count, np.float32)
    cdef const double[:, ::1] uniforms = generator.random((n_centres, FS_SEED_TRIALS))
    for centre in range(1, n_centres):
        with nogil:
            rows[centre] = run.add_centre(
                &columns[0, 0], columns.shape[0], count, &uniforms[centre, 0], &closest[0], &scratch[0]
            )
        PyErr_CheckSignals()
    return chosen
