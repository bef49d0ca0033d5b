"""Bindings for csrc/frontend. Input that is not finite raises FloatingPointError."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_RawFree
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memmove

from fastspeech._native.memory cimport allocate
from fastspeech._native.nmf cimport FS_FLOAT32, borrow, fs_array, rows_of
from fastspeech._native.target cimport kernels

from numpy import dtype, empty

# In the order of the C enumerations.
WINDOWS = ("hamming", "hann", "povey", "rectangular")
EDGES = ("snip", "pad", "center")
FILTERS = ("htk", "kaldi", "rounded", "slaney")
ENERGIES = (None, "raw", "spectrum")
FEATURES = ("bands", "cepstra", "activations")

cdef object FLOAT32 = dtype("float32")


cdef extern from "frontend/frontend.h" nogil:
    ctypedef struct fs_frontend_settings:
        double sample_rate, gain, preemphasis, low_pass_hz, low_hz, high_hz, floor, lifter
        int frame_length, frame_shift, fft_size, edges, window, bands, filters, warp_count, energy, features
        int first_cepstrum, cepstra, lifter_offset, rank, iterations, solver, delta_order, delta_window
        bint remove_dc, magnitude, log, decibels, square_root
        const double *warps
        const float *components

    ctypedef struct fs_frontend_plan:
        pass

    ctypedef struct fs_frontend_input:
        fs_array values
        bint bands
        int64_t origin, frames

    ctypedef struct fs_polyphase:
        const float *taps
        int64_t phases, length, from_rate, to_rate

    ctypedef struct fs_frontend_kernels:
        size_t (*plan_bytes)(const fs_frontend_settings *) noexcept nogil
        const fs_frontend_plan *(*plan)(const fs_frontend_settings *, void *) noexcept nogil
        int (*width)(const fs_frontend_plan *) noexcept nogil
        int (*offset)(const fs_frontend_plan *) noexcept nogil
        int64_t (*count_frames)(const fs_frontend_plan *, int64_t) noexcept nogil
        int64_t (*count_ready)(const fs_frontend_plan *, int64_t) noexcept nogil
        int64_t (*first_needed)(const fs_frontend_plan *, int64_t) noexcept nogil
        bint (*to_floats)(fs_array, float *) noexcept nogil
        size_t (*work_bytes)(const fs_frontend_plan *, int64_t) noexcept nogil
        bint (*run)(
            const fs_frontend_plan *, const fs_frontend_input *, int64_t, int64_t, float *, size_t, void *
        ) noexcept nogil
        void (*resample)(const fs_polyphase *, const float *, int64_t, int64_t, float *) noexcept nogil


ctypedef struct Job:
    fs_frontend_input input
    float *out


cdef float *floats_of(object array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
    cdef float *data = <float *>view.buf
    PyBuffer_Release(&view)
    return data


def resample(
    const float[:, ::1] taps not None, int from_rate, int to_rate, const float[::1] samples not None, int rest
):
    """Every output that `samples` complete; see `resample` in frontend.h."""
    if not (taps.shape[0] and taps.shape[1] and from_rate > 0 and 0 <= rest < to_rate):
        raise ValueError("The filter is empty, or a rate is out of range.")
    cdef fs_polyphase filter = fs_polyphase(&taps[0, 0], taps.shape[0], taps.shape[1], from_rate, to_rate)
    cdef int64_t starts = max(samples.shape[0] - taps.shape[1] + 1, 0)
    cdef int64_t count = max(starts * to_rate - rest + from_rate - 1, 0) // from_rate
    out = empty(count, FLOAT32)
    cdef float *written = floats_of(out)
    cdef const fs_frontend_kernels *table = <const fs_frontend_kernels *>kernels().frontend
    if count:
        with nogil:
            table.resample(&filter, &samples[0], rest, count, written)
    return out


cdef class Plan:
    """The C settings, which the caller has checked. With `warps`, outputs are (warps, frames, width).

    Raises ValueError if a filter falls between two bins. Any number of threads may share a plan.
    """

    cdef const fs_frontend_kernels *table
    cdef const fs_frontend_plan *plan
    cdef void *memory
    cdef tuple sheets
    cdef readonly int width, offset, frame_length, frame_shift, band_columns
    cdef readonly int64_t chunk_frames

    def __cinit__(
        self, *, bands, sample_rate=0, frame_length=2, frame_shift=1, fft_size=2, low_hz=0, high_hz=0, edges="snip",
        gain=1, preemphasis=0, low_pass_hz=0, remove_dc=False, window="hamming", magnitude=False, filters="htk",
        warp=1, warps=None, energy=None, features="bands", log=False, decibels=False, floor=0, first_cepstrum=0,
        cepstra=0, lifter=0, square_root=False, iterations=0, solver=0, const float[:, ::1] components=None,
        lifter_offset=0, delta_order=0, delta_window=0,
    ):
        cdef double[::1] factors = empty(1 if warps is None else len(warps))
        for i in range(factors.shape[0]):
            factors[i] = warp if warps is None else warp * warps[i]
        cdef fs_frontend_settings settings = fs_frontend_settings(
            sample_rate=sample_rate, gain=gain, preemphasis=preemphasis, low_pass_hz=low_pass_hz, low_hz=low_hz,
            high_hz=high_hz, floor=floor, lifter=lifter, frame_length=frame_length, frame_shift=frame_shift,
            fft_size=fft_size, edges=EDGES.index(edges), window=WINDOWS.index(window), bands=bands,
            filters=FILTERS.index(filters), warp_count=factors.shape[0], energy=ENERGIES.index(energy),
            features=FEATURES.index(features), first_cepstrum=first_cepstrum, cepstra=cepstra, rank=0,
            iterations=iterations, solver=solver, delta_order=delta_order, delta_window=delta_window,
            remove_dc=remove_dc, magnitude=magnitude, log=log, decibels=decibels, square_root=square_root,
            lifter_offset=lifter_offset, warps=&factors[0], components=NULL,
        )
        if features == "activations":
            if components is None or components.shape[0] == 0 or components.shape[1] != bands:
                raise TypeError("The components do not fit the bands.")
            settings.rank, settings.components = components.shape[0], &components[0, 0]
        if factors.shape[0] == 0:
            raise TypeError("There are no warps.")

        self.table = <const fs_frontend_kernels *>kernels().frontend
        self.memory = allocate(self.table.plan_bytes(&settings))
        self.plan = self.table.plan(&settings, self.memory)
        if self.plan == NULL:
            raise ValueError("A filter falls between two bins.")
        self.sheets = () if warps is None else (len(warps),)
        self.width, self.offset = self.table.width(self.plan), self.table.offset(self.plan)
        self.frame_length, self.frame_shift = min(frame_length, fft_size), frame_shift
        self.band_columns = bands + (energy is not None)
        # About half a millisecond of work.
        cost = 8 * fft_size + settings.warp_count * bands * (32 + cepstra + 2 * settings.rank * iterations)
        self.chunk_frames = max(1, 2**18 // cost) * 64

    def __dealloc__(self):
        PyMem_RawFree(self.memory)

    def count_frames(self, int64_t samples):
        return self.table.count_frames(self.plan, samples)

    cpdef new_output(self, int64_t frames):
        """An output to fill."""
        return empty(self.sheets + (frames, self.width), FLOAT32)

    def check_end(self, audio):
        """Check the last samples, which no frame reads."""
        if not self.ends_well(borrow(audio, 0)):
            raise FloatingPointError

    cdef bint ends_well(self, fs_array audio) noexcept nogil:
        cdef int64_t frames = self.table.count_frames(self.plan, audio.rows)
        cdef int64_t unread = (frames - 1) * self.frame_shift + self.offset + self.frame_length if frames else 0
        cdef float scratch[256]
        while unread < audio.rows:
            if not self.table.to_floats(rows_of(audio, unread, min(unread + 256, audio.rows)), scratch):
                return False
            unread += 256
        return True

    def fill(self, values, int64_t origin, int64_t frames, int64_t first, out, int64_t row, int64_t count):
        """Write `count` frames from `first` on into `out`, from `row` on.

        `values` is audio that starts at sample `origin` of a recording of `frames` frames, or all its rows of bands.
        """
        cdef fs_frontend_input input
        input.bands = values.ndim == 2
        input.values = borrow(values, self.band_columns if input.bands else 0)
        input.origin, input.frames = origin, frames
        shape = out.shape
        cdef int64_t rows = shape[len(self.sheets)]
        if shape != self.sheets + (rows, self.width) or out.dtype != FLOAT32 or not 0 <= row <= row + count <= rows:
            raise ValueError("The output does not fit.")
        if not 0 <= first <= frames - count or (input.bands and frames != input.values.rows):
            raise ValueError("The recording has no such frames.")
        self.run(&input, first, count, floats_of(out) + row * self.width, rows)

    cdef run(self, const fs_frontend_input *input, int64_t first, int64_t count, float *out, int64_t rows):
        cdef void *work = allocate(self.table.work_bytes(self.plan, count))
        cdef bint good
        with nogil:
            good = self.table.run(self.plan, input, first, count, out, rows * self.width, work)
            PyMem_RawFree(work)
        if not good:
            raise FloatingPointError

    def extract(self, list clips not None):
        """The features of each clip of audio, with the GIL released once for all."""
        clips = clips.copy()
        cdef Py_ssize_t i, count = len(clips)
        cdef Job *jobs = <Job *>allocate(count * sizeof(Job))
        cdef void *work = NULL
        cdef int64_t longest = 0
        cdef bint good = True
        try:
            outputs = []
            for i in range(count):
                jobs[i].input.values, jobs[i].input.bands, jobs[i].input.origin = borrow(clips[i], 0), False, 0
                jobs[i].input.frames = self.table.count_frames(self.plan, jobs[i].input.values.rows)
                longest = max(longest, jobs[i].input.frames)
                outputs.append(self.new_output(jobs[i].input.frames))
                jobs[i].out = floats_of(outputs[i])
            work = allocate(self.table.work_bytes(self.plan, longest))
            with nogil:
                for i in range(count):
                    good &= self.run_whole(&jobs[i], work)
        finally:
            PyMem_RawFree(work)
            PyMem_RawFree(jobs)
        if not good:
            raise FloatingPointError
        return outputs

    cdef bint run_whole(self, const Job *job, void *work) noexcept nogil:
        cdef int64_t frames = job.input.frames
        return self.ends_well(job.input.values) and self.table.run(
            self.plan, &job.input, 0, frames, job.out, frames * self.width, work
        )


cdef class Feed:
    """The samples of a stream that frames still need. A call that raises leaves it as it was.

    `spread(samples, frames, first, count, origin)` computes a run of frames that is long enough for threads.
    """

    cdef Plan plan
    cdef object spread
    cdef float[::1] room
    cdef int64_t held, origin, given  # samples in the room; the first one's place in the recording; frames so far

    def __cinit__(self, Plan plan not None, spread):
        self.plan, self.spread, self.room = plan, spread, empty(1, FLOAT32)

    def push(self, audio):
        cdef fs_array chunk = borrow(audio, 0)
        if self.held + chunk.rows > self.room.shape[0]:
            self.make_room(chunk.rows)
        if not self.plan.table.to_floats(chunk, &self.room[0] + self.held):
            raise FloatingPointError
        cdef int64_t held = self.held + chunk.rows
        return self.give(held, self.plan.table.count_ready(self.plan.plan, self.origin + held), INT64_MAX)

    def finish(self):
        cdef int64_t frames = self.plan.table.count_frames(self.plan.plan, self.origin + self.held)
        return self.give(self.held, frames, frames)

    cdef make_room(self, int64_t samples):
        cdef int64_t dropped = min(self.plan.table.first_needed(self.plan.plan, self.given) - self.origin, self.held)
        cdef int64_t kept = self.held - dropped
        cdef float[::1] room = self.room
        if kept + samples > room.shape[0]:
            room = empty(2 * kept + samples + 4096, FLOAT32)
        memmove(&room[0], &self.room[0] + dropped, kept * sizeof(float))
        self.room, self.held, self.origin = room, kept, self.origin + dropped

    cdef give(self, int64_t held, int64_t ready, int64_t frames):
        cdef int64_t count = ready - self.given
        cdef fs_frontend_input input
        if count > self.plan.chunk_frames:
            out = self.spread(self.room.base[:held], frames, self.given, count, self.origin)
        else:
            out = self.plan.new_output(count)
            input.values = fs_array(&self.room[0], FS_FLOAT32, held, sizeof(float), sizeof(float))
            input.bands, input.origin, input.frames = False, self.origin, frames
            if count:
                self.plan.run(&input, self.given, count, floats_of(out), count)
        self.held, self.given = held, ready
        return out
