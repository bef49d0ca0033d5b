"""Bindings for csrc/nmf."""

from cpython.mem cimport PyMem_RawFree
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastspeech._native.memory cimport allocate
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
        int panel
        size_t (*work_bytes)(fs_nmf_shape) noexcept nogil
        size_t (*basis_bytes)(fs_nmf_shape) noexcept nogil
        const fs_nmf_basis *(*basis)(fs_nmf_shape, const float *, bint, void *) noexcept nogil
        bint (*transform)(const fs_nmf_basis *, fs_array, int, float, float *, void *) noexcept nogil
        void (*correlate)(const fs_nmf_basis *, fs_array, double, double *, void *) noexcept nogil
        void (*project)(const fs_nmf_basis *, fs_array, double, float *, size_t, double *, void *) noexcept nogil
        size_t (*fit_bytes)(fs_nmf_shape, int64_t) noexcept nogil
        fs_nmf_fit *(*fit)(fs_nmf_shape, int64_t, const float *, void *) noexcept nogil
        void (*load)(fs_nmf_fit *, int64_t, int64_t, fs_array, double, fs_array, double) noexcept nogil
        size_t (*statistics_count)(fs_nmf_shape) noexcept nogil
        void (*sweep)(fs_nmf_fit *, int64_t, int64_t, double *, void *) noexcept nogil
        void (*update)(fs_nmf_fit *, double *, int64_t, size_t, void *) noexcept nogil
        double (*loss)(const fs_nmf_fit *, int64_t, int64_t, void *) noexcept nogil
        void (*read)(const fs_nmf_fit *, float *, float *) noexcept nogil


cdef extern from * nogil:
    """
    #define read_shared(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define add_shared(place, amount) __atomic_add_fetch(place, amount, __ATOMIC_ACQ_REL)
    #define swap_shared __sync_bool_compare_and_swap
    """
    int64_t read_shared(int64_t *place)
    int64_t add_shared(int64_t *place, int64_t amount)
    bint swap_shared(int64_t *place, int64_t expected, int64_t value)


cdef enum:
    MEASURE_EVERY = 10  # iterations
    PATIENCE = 300000  # looks at a counter, about 0.2 ms, before a waiting thread gives up its core
    BURST_PRODUCTS = 1 << 30  # multiplications before a thread goes back to Python, where it sees Ctrl-C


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

    def project(self, data, double scale, float[:, :] out not None):
        """Write vectors @ X.T, where X is the data times `scale`. Return the sums of squares of each row's positive
        and negative values, (2, count)."""
        cdef fs_array array = borrow(data, self.shape.bands)
        if out.shape[0] != self.shape.rank or out.shape[1] != array.rows or (array.rows > 1 and out.strides[1] != 4):
            raise ValueError("The output does not fit.")
        cdef double[:, ::1] squares = np.zeros((2, self.shape.rank))
        cdef void *work = self.workspace()
        with nogil:
            self.table.project(self.basis, array, scale, &out[0, 0], out.strides[0] // 4, &squares[0, 0], work)
            PyMem_RawFree(work)
        return squares.base

    def correlate(self, data, double scale):
        """X.T @ X @ vectors.T"""
        cdef fs_array array = borrow(data, self.shape.bands)
        cdef double[:, ::1] sums = np.zeros((self.shape.bands, (self.shape.rank + 3) // 4 * 4))
        cdef void *work = self.workspace()
        with nogil:
            self.table.correlate(self.basis, array, scale, &sums[0, 0], work)
            PyMem_RawFree(work)
        return sums.base[:, :self.shape.rank]


cdef class Fit(_Plan):
    """Both factors while they are learned, in passes over fixed chunks of rows: one for each iteration or loss.

    An iteration can take less time than waking a thread, so threads stay inside `advance` from pass to pass. Each
    claims what chunks it can; the one that ends a pass adds up their results, in order, and opens the next.
    """

    cdef fs_nmf_fit *fit
    cdef int64_t rows, panels, chunk_products, max_iter, measured, passes, chunks_done
    cdef double tolerance
    cdef bint measuring
    cdef int64_t[::1] claims  # for each chunk, the passes in which it was taken
    cdef double[:, ::1] results
    cdef double[::1] history
    cdef readonly int64_t chunks, iterations

    def __cinit__(self, const float[:, ::1] components not None, str solver, int64_t rows, max_iter, tolerance):
        if rows < 1 or max_iter < 1:
            raise ValueError("There are no rows or no iterations.")
        self.rows, self.max_iter, self.tolerance, self.measuring = rows, max_iter, tolerance, True
        self.panels = (rows + self.table.panel - 1) // self.table.panel
        # A power of two divides well among threads. Each chunk has statistics to add up, so it must not be small,
        # but Ctrl-C waits for it.
        products = 4 * int(rows) * (self.shape.rank + 2) * (self.shape.bands + self.shape.rank)
        wanted = max(1, min(products >> 19, rows // 64, max(4, rows // 1000), 64), products >> 32)
        self.chunks = min(self.panels, 2 ** (wanted.bit_length() - 1))
        self.chunk_products = products // self.chunks
        self.claims = np.zeros(self.chunks, np.int64)
        self.results = np.empty((self.chunks, self.table.statistics_count(self.shape) + 8))  # a cache line apart
        self.history = np.empty(max_iter // MEASURE_EVERY + 2)
        cdef void *memory = self.reserve(self.table.fit_bytes(self.shape, rows))
        self.fit = self.table.fit(self.shape, rows, &components[0, 0], memory)

    cdef int64_t start_of(self, int64_t chunk) noexcept nogil:
        return self.panels * chunk // self.chunks

    def load(self, int64_t chunk, data, double scale, activations, double activation_scale):
        """Take in one chunk's rows of the whole `data` and the whole `activations`, each times its scale."""
        cdef fs_array values = borrow(data, self.shape.bands), start = borrow(activations, self.shape.rank)
        if values.rows != self.rows or start.rows != self.rows or not 0 <= chunk < self.chunks:
            raise ValueError("The rows or the chunk do not fit.")
        with nogil:
            self.table.load(
                self.fit, self.start_of(chunk), self.start_of(chunk + 1), values, scale, start, activation_scale
            )

    @property
    def finished(self):
        return read_shared(&self.passes) < 0

    def advance(self, size_t own):
        """Work for a moment, from chunk `own` on in each pass. False if it stopped for lack of a chunk to take."""
        cdef void *work = self.workspace()
        cdef int64_t budget = BURST_PRODUCTS, waited = 0, last = -1, current, turn, chunk
        with nogil:
            while budget > 0 and waited < PATIENCE:
                current = read_shared(&self.passes)
                if current < 0:
                    break
                if current == last:
                    waited += 1
                    continue
                last, waited = current, 0
                for turn in range(self.chunks):
                    chunk = (own + turn) % self.chunks
                    if budget > 0 and read_shared(&self.claims[chunk]) == current:
                        if swap_shared(&self.claims[chunk], current, current + 1):
                            self.run_chunk(chunk, work)
                            budget -= self.chunk_products + 100000
            PyMem_RawFree(work)
        return waited < PATIENCE

    cdef void run_chunk(self, int64_t chunk, void *work) noexcept nogil:
        cdef double *result = &self.results[chunk, 0]
        if self.measuring:
            result[0] = self.table.loss(self.fit, self.start_of(chunk), self.start_of(chunk + 1), work)
        else:
            memset(result, 0, self.table.statistics_count(self.shape) * sizeof(double))
            self.table.sweep(self.fit, self.start_of(chunk), self.start_of(chunk + 1), result, work)
        if add_shared(&self.chunks_done, 1) % self.chunks == 0:
            add_shared(&self.passes, 1 if self.end_pass(work) else -1 - self.passes)

    cdef bint end_pass(self, void *work) noexcept nogil:
        """Whether another pass follows."""
        if not self.measuring:
            self.table.update(self.fit, &self.results[0, 0], self.chunks, self.results.shape[1], work)
            self.iterations += 1
            self.measuring = self.iterations % MEASURE_EVERY == 0 or self.iterations == self.max_iter
            return True
        cdef double loss = 0, gain, reference
        cdef int64_t chunk
        for chunk in range(self.chunks):
            loss += self.results[chunk, 0]
        self.history[self.measured] = 0 if loss < 0 else loss
        self.measured += 1
        self.measuring = False
        if self.tolerance > 0 and self.iterations:
            gain = sqrt(self.history[self.measured - 2]) - sqrt(self.history[self.measured - 1])
            # Multiplicative updates stop where scikit-learn's do. Descent leaves a poor start far behind at once.
            reference = self.history[self.measured - 1 if self.shape.solver == FS_EUCLIDEAN_DESCENT else 0]
            if gain <= self.tolerance * sqrt(reference):
                return False
        return self.iterations < self.max_iter

    def losses(self):
        """At the start, after every tenth iteration, and at the end."""
        return np.array(self.history[:self.measured])

    def components(self):
        cdef float[:, ::1] out = np.empty((self.shape.rank, self.shape.bands), np.float32)
        self.table.read(self.fit, &out[0, 0], NULL)
        return out.base

    def activations(self):
        cdef float[:, ::1] out = np.empty((self.rows, self.shape.rank), np.float32)
        self.table.read(self.fit, NULL, &out[0, 0])
        return out.base
