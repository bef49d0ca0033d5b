"""Bindings for csrc/network."""

from libc.stdint cimport int32_t

from fastspeech._native.target cimport kernels

import numpy as np


cdef extern from "network/network.h" nogil:
    enum:
        FS_NETWORK_STEP
        FS_NETWORK_MAX_BLOCKS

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
        const float *columns
        const float *floors
        const float *offsets

    ctypedef struct fs_network_kernels:
        size_t (*workspace_bytes)(const fs_network *, int) noexcept nogil
        void (*predict)(const fs_network *, const float *, fs_network_batch, float *, void *) noexcept nogil
        double (*gradient)(
            const fs_network *, const float *, fs_network_batch, fs_network_lesson, float *, void *
        ) noexcept nogil
        size_t (*step_bytes)(int, int) noexcept nogil
        void (*orthogonal_step)(fs_network_layer, float, float, void *) noexcept nogil
        void (*adam_step)(fs_network_layer, float *, float) noexcept nogil
        void (*crop)(const float *, int, fs_network_crop, float *) noexcept nogil


# These keep every index inside a 32-bit integer.
MAX_WIDTH = 1024
MAX_COLUMNS = 1 << 16
MAX_LENGTH = 1 << 16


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

    def gradient(self, const float[::1] weights not None, const float[:, ::1] frames not None,
                 const int32_t[::1] lengths not None, const int32_t[::1] classes not None,
                 const float[:, ::1] events not None, float[::1] out not None):
        cdef const fs_network_kernels *run = table()
        cdef fs_network_batch batch = self.batch(frames, lengths)
        cdef Py_ssize_t frame, count = frames.shape[0]
        cdef double loss
        if weights.shape[0] != self.size or out.shape[0] != self.size:
            raise ValueError("The weights do not agree with the network.")
        if classes.shape[0] != count or events.shape[0] != count or events.shape[1] != self.network.events:
            raise ValueError("The targets do not agree with the frames.")
        for frame in range(count):
            if not 0 <= classes[frame] < self.network.classes:
                raise ValueError("A class is out of range.")
        cdef fs_network_lesson lesson = fs_network_lesson(&classes[0], &events[0, 0])
        cdef unsigned char[::1] workspace = np.empty(run.workspace_bytes(&self.network, batch.longest), np.uint8)
        with nogil:
            loss = run.gradient(&self.network, &weights[0], batch, lesson, &out[0], &workspace[0])
        return loss

    def step(self, Py_ssize_t index, float[:, ::1] state not None, const float[:, ::1] gradients not None,
             float rate, float decay):
        """Update one layer from the sum of `gradients`' rows. `state` is the weights, momentum and mean squares."""
        cdef const fs_network_kernels *run = table()
        if not 0 <= index < len(self.shapes) or state.shape[0] != 3 or gradients.shape[0] < 1:
            raise ValueError("There is no such layer, or no state or gradient for it.")
        if state.shape[1] != self.size or gradients.shape[1] != self.size:
            raise ValueError("The state does not agree with the network.")
        cdef Py_ssize_t at = self.offsets[index]
        rows, columns = self.shapes[index]
        cdef fs_network_layer layer = fs_network_layer(
            rows, columns, &state[0, at], &state[1, at], &gradients[0, at], gradients.shape[0], self.size
        )
        if index > self.network.blocks:
            with nogil:
                run.adam_step(layer, &state[2, at], rate)
            return
        cdef unsigned char[::1] workspace = np.empty(run.step_bytes(rows, columns), np.uint8)
        with nogil:
            run.orthogonal_step(layer, rate, decay, &workspace[0])


def crops(const float[:, ::1] frames not None, const double[::1] first_rows not None,
          const double[::1] row_steps not None, const int32_t[::1] rows not None,
          const float[:, :, ::1] bands not None):
    """Pieces of `frames`, one after another. `bands` is (pieces, 3, columns): sources, floors and offsets."""
    cdef const fs_network_kernels *run = table()
    cdef Py_ssize_t piece, column, total = 0, count = rows.shape[0], width = frames.shape[1]
    if not first_rows.shape[0] == row_steps.shape[0] == bands.shape[0] == count:
        raise ValueError("The pieces' arrays differ in length.")
    if bands.shape[1] != 3 or bands.shape[2] != width or width > MAX_COLUMNS:
        raise ValueError("The bands do not agree with the frames.")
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
    with nogil:
        total = 0
        for piece in range(count):
            crop.first_row, crop.row_step, crop.rows = first_rows[piece], row_steps[piece], rows[piece]
            crop.columns, crop.floors, crop.offsets = &bands[piece, 0, 0], &bands[piece, 1, 0], &bands[piece, 2, 0]
            run.crop(&frames[0, 0], width, crop, &out[total, 0])
            total += rows[piece]
    return pieces
