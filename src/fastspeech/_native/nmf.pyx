"""Bindings for csrc/nmf."""

from cpython.mem cimport PyMem_RawFree
from libc.stdint cimport int64_t

from fastspeech._native.target cimport kernels

import numpy as np

SOLVERS = ("kullback-leibler", "mu", "cd")


cdef extern from "nmf/nmf.h" nogil:
    ctypedef struct fs_nmf_shape:
        int rank, bands
        fs_nmf_solver solver

    ctypedef struct fs_nmf_basis:
        pass

    ctypedef struct fs_nmf_fit:
        pass

    ctypedef struct fs_nmf_kernels:
        int group
        size_t (*work_bytes)(fs_nmf_shape) noexcept nogil
        size_t (*basis_bytes)(fs_nmf_shape) noexcept nogil
        const fs_nmf_basis *(*basis)(fs_nmf_shape, const float *, bint, void *) noexcept nogil
        bint (*transform)(const fs_nmf_basis *, fs_array, int, float, float *, void *) noexcept nogil
        void (*project)(const fs_nmf_basis *, fs_array, double, float *, double *, void *) noexcept nogil
        size_t (*fit_bytes)(fs_nmf_shape, int64_t) noexcept nogil
        fs_nmf_fit *(*fit)(fs_nmf_shape, int64_t, const float *, void *) noexcept nogil
        void (*load)(fs_nmf_fit *, int64_t, int64_t, fs_array, double, fs_array) noexcept nogil
        size_t (*statistics_count)(fs_nmf_shape) noexcept nogil
        void (*sweep)(fs_nmf_fit *, int64_t, int64_t, double *, void *) noexcept nogil
        void (*update)(fs_nmf_fit *, const double *, void *) noexcept nogil
        double (*loss)(const fs_nmf_fit *, int64_t, int64_t, void *) noexcept nogil
        void (*read)(const fs_nmf_fit *, float *, float *) noexcept nogil


cdef class _Plan:
    cdef const fs_nmf_kernels *table
    cdef fs_nmf_shape shape
    cdef object memory

    def __cinit__(self, const float[:, ::1] components not None, str solver="mu", *_):
        if components.size == 0:
            raise ValueError("The basis is empty.")
        self.table = <const fs_nmf_kernels *>kernels().nmf
        self.shape.rank, self.shape.bands = components.shape[0], components.shape[1]
        self.shape.solver = SOLVERS.index(solver)

    cdef void *reserve(self, size_t size) except NULL:
        # NumPy asks for huge pages.
        self.memory = np.empty(size, np.uint8)
        cdef unsigned char[::1] memory = self.memory
        return &memory[0]

    cdef const fs_nmf_basis *build_basis(self, const float[:, ::1] components, bint normalise) except NULL:
        cdef void *memory = self.reserve(self.table.basis_bytes(self.shape))
        return self.table.basis(self.shape, &components[0, 0], normalise, memory)

    cdef void *workspace(self) except NULL:
        return allocate(self.table.work_bytes(self.shape))


cdef class Basis(_Plan):
    """Fixed components, (rank, bands). Any number of threads may share one."""

    cdef const fs_nmf_basis *basis

    def __cinit__(self, const float[:, ::1] components not None, str solver):
        self.basis = self.build_basis(components, True)

    def transform(self, data, int iterations, float[:, ::1] out not None, float tolerance=0):
        """Write each row's activations. False if a value is negative or not finite."""
        cdef fs_array array = borrow(data, self.shape.bands)
        if out.shape[0] != array.rows or out.shape[1] != self.shape.rank or iterations < 1:
            raise ValueError("The output or the iteration count does not fit.")
        cdef void *work = self.workspace()
        cdef bint good
        with nogil:
            good = self.table.transform(self.basis, array, iterations, tolerance, &out[0, 0], work)
            PyMem_RawFree(work)
        return good


cdef class Directions(_Plan):
    """Vectors of any sign, (count, bands), for a singular value decomposition. Threads may share them."""

    cdef const fs_nmf_basis *basis

    def __cinit__(self, const float[:, ::1] vectors not None):
        self.basis = self.build_basis(vectors, False)

    def project(self, data, double scale, float[:, ::1] out not None):
        """Write X @ vectors.T, where X is the data times `scale`."""
        cdef fs_array array = borrow(data, self.shape.bands)
        if out.shape[0] != array.rows or out.shape[1] != self.shape.rank:
            raise ValueError("The output does not fit.")
        self.run(array, scale, &out[0, 0], NULL)

    def correlate(self, data, double scale):
        """X.T @ X @ vectors.T"""
        statistics = np.zeros((self.shape.bands, (self.shape.rank + 3) // 4 * 4))
        cdef double[:, ::1] sums = statistics
        self.run(borrow(data, self.shape.bands), scale, NULL, &sums[0, 0])
        return statistics[:, :self.shape.rank]

    cdef run(self, fs_array array, double scale, float *projections, double *statistics):
        cdef void *work = self.workspace()
        with nogil:
            self.table.project(self.basis, array, scale, projections, statistics, work)
            PyMem_RawFree(work)


cdef class Fit(_Plan):
    """Both factors while they are learned. Threads may work on different slices of its groups of rows."""

    cdef fs_nmf_fit *fit
    cdef int64_t rows
    cdef readonly int64_t group_rows, groups

    def __cinit__(self, const float[:, ::1] components not None, str solver, int64_t rows):
        if rows < 1:
            raise ValueError("There are no rows.")
        self.rows, self.group_rows = rows, self.table.group
        self.groups = (rows + self.group_rows - 1) // self.group_rows
        self.fit = self.table.fit(
            self.shape, rows, &components[0, 0], self.reserve(self.table.fit_bytes(self.shape, rows))
        )

    cdef (int64_t, int64_t) bounds(self, slice groups) except *:
        first, last, _ = groups.indices(self.groups)
        return first, last

    def load(self, slice groups not None, data, double scale, activations):
        """Take in some groups' rows of the whole `data`, times `scale`, and of the whole `activations`."""
        cdef fs_array values = borrow(data, self.shape.bands), start = borrow(activations, self.shape.rank)
        if values.rows != self.rows or start.rows != self.rows:
            raise ValueError("The number of rows does not fit.")
        first, last = self.bounds(groups)
        with nogil:
            self.table.load(self.fit, first, last, values, scale, start)

    def sweep(self, slice groups not None):
        """Update some groups' activations, and return their statistics."""
        first, last = self.bounds(groups)
        statistics = np.zeros(self.table.statistics_count(self.shape))
        cdef double[::1] sums = statistics
        cdef void *work = self.workspace()
        with nogil:
            self.table.sweep(self.fit, first, last, &sums[0], work)
            PyMem_RawFree(work)
        return statistics

    def update(self, const double[::1] statistics not None):
        """Update the components from the sum of all groups' statistics."""
        if <size_t>statistics.shape[0] != self.table.statistics_count(self.shape):
            raise ValueError("The statistics do not fit.")
        cdef void *work = self.workspace()
        with nogil:
            self.table.update(self.fit, &statistics[0], work)
            PyMem_RawFree(work)

    def loss(self, slice groups not None):
        first, last = self.bounds(groups)
        cdef void *work = self.workspace()
        cdef double total
        with nogil:
            total = self.table.loss(self.fit, first, last, work)
            PyMem_RawFree(work)
        return total

    def components(self):
        cdef float[:, ::1] out = np.empty((self.shape.rank, self.shape.bands), np.float32)
        self.table.read(self.fit, &out[0, 0], NULL)
        return out.base

    def activations(self):
        cdef float[:, ::1] out = np.empty((self.rows, self.shape.rank), np.float32)
        self.table.read(self.fit, NULL, &out[0, 0])
        return out.base
