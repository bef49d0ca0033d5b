"""Bindings for csrc/network."""

from libc.stdint cimport int32_t

from fastspeech._native.target cimport kernels

from time import sleep

import numpy as np


cdef extern from "<stdatomic.h>" nogil:
    ctypedef int atomic_int
    int atomic_load(atomic_int *)
    int atomic_fetch_add(atomic_int *, int)
    bint atomic_compare_exchange_weak(atomic_int *, int *, int)


cdef extern from "network/network.h" nogil:
    enum:
        FS_NETWORK_STEP
        FS_NETWORK_MAX_BLOCKS
        FS_NETWORK_BANDS
        FS_NETWORK_INPUTS
        FS_NETWORK_LAG

    ctypedef struct fs_network:
        int inputs, width, classes, events, blocks
        int dilations[FS_NETWORK_MAX_BLOCKS]

    ctypedef struct fs_network_batch:
        const float *frames
        const int32_t *lengths
        int count, longest

    ctypedef struct fs_network_lesson:
        const int32_t *classes
        const float *events

    ctypedef struct fs_network_layer:
        int rows, columns
        float *weights
        float *momentum
        const float *gradients
        int parts
        size_t stride

    ctypedef struct fs_network_crop:
        double first_row, row_step
        int rows
        const float *sources
        const float *floors
        const float *offsets
        const float *flutter
        Py_ssize_t flutter_rows

    ctypedef struct fs_network_kernels:
        size_t (*workspace_bytes)(const fs_network *, int) noexcept nogil
        void (*predict)(const fs_network *, const float *, fs_network_batch, float *, void *) noexcept nogil
        void (*gradient)(
            const fs_network *, const float *, fs_network_batch, fs_network_lesson, float *, void *
        ) noexcept nogil
        size_t (*step_bytes)(int, int) noexcept nogil
        void (*orthogonal_step)(fs_network_layer, float, float, void *) noexcept nogil
        void (*adam_step)(fs_network_layer, float *, float) noexcept nogil
        void (*crop)(const float *, fs_network_crop, float *) noexcept nogil
        void (*describe)(const float *, int, float *) noexcept nogil


BANDS, INPUTS, LAG = FS_NETWORK_BANDS, FS_NETWORK_INPUTS, FS_NETWORK_LAG

# These keep every index inside a 32-bit integer.
MAX_WIDTH = 1024
MAX_COLUMNS = 1 << 16
MAX_LENGTH = 1 << 16
MAX_FRAMES = 1 << 24

cdef enum:
    SPINS = 100_000


cdef const fs_network_kernels *table() noexcept nogil:
    return <const fs_network_kernels *> kernels().network


cdef class Layout:
    """A network's sizes. `shapes` are its layers' matrices, which fill one array of `size` weights."""

    cdef fs_network network
    cdef readonly list shapes
    cdef readonly list offsets
    cdef readonly Py_ssize_t size

    def __cinit__(self, inputs, width, classes, events, dilations):
        if not (0 < width <= MAX_WIDTH and width % FS_NETWORK_STEP == 0):
            raise ValueError(f"The width must be a multiple of {FS_NETWORK_STEP}, up to {MAX_WIDTH}.")
        if len(dilations) > FS_NETWORK_MAX_BLOCKS or not all([0 < step <= MAX_WIDTH for step in dilations]):
            raise ValueError(f"Give at most {FS_NETWORK_MAX_BLOCKS} dilations from 1 to {MAX_WIDTH}.")
        if not all([0 < count <= MAX_COLUMNS for count in (inputs, classes, events)]):
            raise ValueError(f"The numbers of inputs, classes and events must be from 1 to {MAX_COLUMNS}.")
        self.network.inputs, self.network.width, self.network.blocks = inputs, width, len(dilations)
        self.network.classes, self.network.events = classes, events
        for block, step in enumerate(dilations):
            self.network.dilations[block] = step
        outputs = (classes + events + FS_NETWORK_STEP - 1) // FS_NETWORK_STEP * FS_NETWORK_STEP
        self.shapes = [(inputs + 1, width)] + [(3 * width + 1, width)] * len(dilations) + [(width + 1, outputs)]
        self.offsets = []
        for rows, columns in self.shapes:
            self.offsets.append(self.size)
            self.size += rows * columns

    cdef fs_network_batch batch(self, const float[:, ::1] frames, const int32_t[::1] lengths) except *:
        cdef Py_ssize_t index, total = 0
        cdef int longest = 0, shortest = 0
        for index in range(lengths.shape[0]):
            total += lengths[index]
            longest, shortest = max(longest, lengths[index]), min(shortest, lengths[index])
        if shortest < 0 or longest > MAX_LENGTH or total != frames.shape[0] or frames.shape[1] != self.network.inputs:
            raise ValueError("The frames do not agree with the lengths or the network.")
        return fs_network_batch(&frames[0, 0], &lengths[0], lengths.shape[0], longest)

    def predict(self, const float[::1] weights not None, const float[:, ::1] frames not None,
                const int32_t[::1] lengths not None):
        cdef const fs_network_kernels *run = table()
        cdef fs_network_batch batch = self.batch(frames, lengths)
        if weights.shape[0] != self.size:
            raise ValueError("The weights do not agree with the network.")
        outputs = np.empty((frames.shape[0], self.network.classes + self.network.events), np.float32)
        cdef float[:, ::1] out = outputs
        cdef unsigned char[::1] workspace = np.empty(run.workspace_bytes(&self.network, batch.longest), np.uint8)
        with nogil:
            run.predict(&self.network, &weights[0], batch, &out[0, 0], &workspace[0])
        return outputs


cdef class Training:
    """Steps of gradient descent over a batch. Each thread that calls `work` takes the next task that is ready.

    A step is one task for each row of `gradients`, which learns from `part_frames` frames, and then one for each
    layer's update. The parts are added in order, so the threads that took them do not matter. `state` is the weights,
    the momentum and the mean squares. `rates` is (steps, 2): for the hidden layers, and for the last.
    """

    cdef Layout layout
    cdef float[:, ::1] state, gradients
    cdef const float[:, ::1] frames, events, rates
    cdef const int32_t[::1] lengths, classes
    cdef Py_ssize_t[::1] first_sequences
    cdef Py_ssize_t[:, ::1] layers  # offset, rows, columns
    cdef int part_frames, longest
    cdef float decay
    cdef atomic_int taken, finished

    def __cinit__(self, Layout layout not None, float[:, ::1] state not None, float[:, ::1] gradients not None,
                  const float[:, ::1] frames not None, const int32_t[::1] lengths not None,
                  const int32_t[::1] classes not None, const float[:, ::1] events not None,
                  const float[:, ::1] rates not None, float decay):
        cdef Py_ssize_t count = frames.shape[0], parts = rates.shape[0] * gradients.shape[0]
        self.longest = layout.batch(frames, lengths).longest
        if state.shape[0] != 3 or state.shape[1] != layout.size or gradients.shape[1] != layout.size:
            raise ValueError("The state does not agree with the network.")
        if classes.shape[0] != count or events.shape[0] != count or events.shape[1] != layout.network.events:
            raise ValueError("The targets do not agree with the frames.")
        if rates.shape[1] != 2 or not 0 < parts <= count <= MAX_FRAMES or count % parts:
            raise ValueError("The frames do not make a whole number of parts for each step.")
        if not 0 <= np.min(classes) <= np.max(classes) < layout.network.classes:
            raise ValueError("A class is out of range.")
        self.part_frames = count // parts
        starts, cuts = np.cumsum(np.concatenate([[0], lengths])), np.arange(parts + 1) * self.part_frames
        self.first_sequences = firsts = starts.searchsorted(cuts)
        if (starts[firsts] != cuts).any():
            raise ValueError("A sequence reaches from one part into the next.")
        # The long updates come first, so that threads finish together.
        layers = np.column_stack([layout.offsets, layout.shapes]).astype(np.intp)
        self.layers = layers[[*range(1, len(layers) - 1), 0, len(layers) - 1]]
        self.layout, self.state, self.gradients, self.rates, self.decay = layout, state, gradients, rates, decay
        self.frames, self.lengths, self.classes, self.events = frames, lengths, classes, events

    def work(self):
        """Returns when no task is left to take."""
        cdef const fs_network_kernels *run = table()
        cdef size_t size = run.workspace_bytes(&self.layout.network, self.longest)
        for rows, columns in self.layout.shapes[: self.layout.network.blocks + 1]:
            size = max(size, run.step_bytes(rows, columns))
        cdef unsigned char[::1] workspace = np.empty(size, np.uint8)
        cdef int parts = self.gradients.shape[0], tasks = parts + self.layers.shape[0]
        cdef int task, step, place, waited = 0
        with nogil:
            while True:
                task = atomic_load(&self.taken)
                step, place = task // tasks, task % tasks
                if step == self.rates.shape[0]:
                    break
                if atomic_load(&self.finished) < step * tasks + (parts if place >= parts else 0):
                    # A wait is usually shorter than a sleep. No task is held here, so Ctrl-C leaves nobody waiting.
                    waited += 1
                    if waited % SPINS == 0:
                        with gil:
                            sleep(1e-5)
                elif atomic_compare_exchange_weak(&self.taken, &task, task + 1):
                    if place < parts:
                        self.learn(run, step * parts + place, &self.gradients[place, 0], &workspace[0])
                    else:
                        self.update(run, step, place - parts, &workspace[0])
                    atomic_fetch_add(&self.finished, 1)
                    waited = 0

    cdef void learn(self, const fs_network_kernels *run, Py_ssize_t part, float *out, void *workspace) noexcept nogil:
        cdef Py_ssize_t frame = part * self.part_frames, first = self.first_sequences[part]
        cdef fs_network_batch batch
        batch.frames, batch.lengths = &self.frames[frame, 0], &self.lengths[first]
        batch.count, batch.longest = self.first_sequences[part + 1] - first, self.longest
        cdef fs_network_lesson lesson
        lesson.classes, lesson.events = &self.classes[frame], &self.events[frame, 0]
        run.gradient(&self.layout.network, &self.state[0, 0], batch, lesson, out, workspace)

    cdef void update(self, const fs_network_kernels *run, int step, int index, void *workspace) noexcept nogil:
        cdef Py_ssize_t at = self.layers[index, 0]
        cdef fs_network_layer layer
        layer.rows, layer.columns = self.layers[index, 1], self.layers[index, 2]
        layer.weights, layer.momentum = &self.state[0, at], &self.state[1, at]
        layer.gradients, layer.parts, layer.stride = &self.gradients[0, at], self.gradients.shape[0], self.layout.size
        if index == self.layers.shape[0] - 1:
            run.adam_step(layer, &self.state[2, at], self.rates[step, 1])
        else:
            run.orthogonal_step(layer, self.rates[step, 0], self.decay, workspace)


def crops(const float[:, ::1] frames not None, const double[::1] first_rows not None,
          const double[::1] row_steps not None, const int32_t[::1] rows not None,
          const float[:, :, ::1] bands not None, const float[:, ::1] flutter not None):
    """Pieces of `frames`, one after another. `bands` is (pieces, 3, columns): sources, floors and offsets."""
    cdef const fs_network_kernels *run = table()
    cdef Py_ssize_t piece, column, total = 0, count = rows.shape[0], width = frames.shape[1]
    if not first_rows.shape[0] == row_steps.shape[0] == bands.shape[0] == count:
        raise ValueError("The pieces' arrays differ in length.")
    if bands.shape[1] != 3 or bands.shape[2] != width or width != FS_NETWORK_BANDS:
        raise ValueError("The bands do not agree with the frames.")
    if flutter.shape[0] < 1 or flutter.shape[1] != width:
        raise ValueError("The flutter does not agree with the frames.")
    for piece in range(count):
        if not (rows[piece] > 0 and first_rows[piece] >= 0 and row_steps[piece] >= 0
                and first_rows[piece] + (rows[piece] - 1) * row_steps[piece] < frames.shape[0] - 1.001):
            raise ValueError("A piece reaches outside the frames.")
        for column in range(width):
            if not 0 <= bands[piece, 0, column] < width - 1:
                raise ValueError("A piece reaches outside the columns.")
        total += rows[piece]
    pieces = np.empty((total, width), np.float32)
    cdef float[:, ::1] out = pieces
    cdef fs_network_crop crop
    crop.flutter, crop.flutter_rows = &flutter[0, 0], flutter.shape[0]
    with nogil:
        total = 0
        for piece in range(count):
            crop.first_row, crop.row_step, crop.rows = first_rows[piece], row_steps[piece], rows[piece]
            crop.sources, crop.floors, crop.offsets = &bands[piece, 0, 0], &bands[piece, 1, 0], &bands[piece, 2, 0]
            run.crop(&frames[0, 0], crop, &out[total, 0])
            total += rows[piece]
    return pieces


def describe(const float[:, ::1] spectra not None, const int32_t[::1] lengths not None):
    """(frames, INPUTS) for sequences of `lengths` frames, each frame two rows of `spectra`."""
    cdef const fs_network_kernels *run = table()
    cdef Py_ssize_t index, total = 0
    cdef int shortest = 0
    for index in range(lengths.shape[0]):
        total, shortest = total + lengths[index], min(shortest, lengths[index])
    if shortest < 0 or spectra.shape[0] != 2 * total or spectra.shape[1] != FS_NETWORK_BANDS:
        raise ValueError("The spectra do not agree with the lengths or the bands.")
    inputs = np.empty((total, FS_NETWORK_INPUTS), np.float32)
    cdef float[:, ::1] out = inputs
    with nogil:
        total = 0
        for index in range(lengths.shape[0]):
            run.describe(&spectra[2 * total, 0], lengths[index], &out[total, 0])
            total += lengths[index]
    return inputs
