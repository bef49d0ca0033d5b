"""Bindings for csrc/enhance."""

from libc.stdint cimport int64_t

from fastspeech._native.target cimport kernels

import numpy as np


cdef extern from "fastspeech.h" nogil:
    ctypedef struct fs_span:
        int64_t start, stop, first, last

    ctypedef struct fs_description:
        float *features
        float *levels
        float *contrasts

    ctypedef struct fs_enhancer:
        int bands, rank, updates, statics, filters, reach, outputs
        const float *bases
        const float *mixing
        const float *taps
        const float *projection
        float noise_scale, least_gain, floor, mean_share

    ctypedef struct fs_enhance_kernels:
        size_t (*workspace_bytes)(const fs_enhancer *, Py_ssize_t) nogil
        void (*describe)(
            const fs_enhancer *, const float *, Py_ssize_t, const fs_span *, Py_ssize_t, fs_description, void *
        ) nogil


cdef class Enhancer:
    """The settings of `fs_enhancer`, and the arrays that they point into."""

    cdef fs_enhancer settings
    cdef const float[:, ::1] bases, mixing, taps, projection

    def __init__(
        self, const float[:, ::1] bases not None, const float[:, ::1] mixing not None,
        const float[:, ::1] taps not None, const float[:, ::1] projection,
        int updates, float noise_scale, float least_gain, float floor, float mean_share,
    ):
        cdef fs_enhancer *e = &self.settings
        cdef Py_ssize_t values = taps.shape[0] * mixing.shape[0]
        if not (0 < bases.shape[1] < mixing.shape[1] + 1 <= 1024 and 0 < values <= 1024 and 0 <= updates <= 1000):
            raise ValueError("The enhancer's sizes are out of range.")
        if mixing.shape[1] != bases.shape[0] + bases.shape[1] or taps.shape[1] % 2 == 0 or taps.shape[1] > 1024:
            raise ValueError("`mixing` needs a column for each band and basis, and `taps` an odd number.")
        if projection is not None and (projection.shape[1] != values or not 0 < projection.shape[0] <= values):
            raise ValueError("`projection` needs a column for each filter of each static value.")
        self.bases, self.mixing, self.taps, self.projection = bases, mixing, taps, projection
        e.bands, e.rank, e.statics = bases.shape[1], bases.shape[0], mixing.shape[0]
        e.filters, e.reach = taps.shape[0], taps.shape[1] // 2
        e.bases = e.projection = NULL
        if e.rank:
            e.bases = &bases[0, 0]
        e.mixing, e.taps = &mixing[0, 0], &taps[0, 0]
        if projection is not None:
            e.projection = &projection[0, 0]
        e.outputs = values if projection is None else projection.shape[0]
        e.updates, e.noise_scale, e.least_gain = updates, noise_scale, least_gain
        e.floor, e.mean_share = floor, mean_share

    def describe(self, const float[:, ::1] powers not None, const int64_t[:, ::1] spans not None):
        """Features and levels of the spans' written frames, end to end, and each span's contrast.

        A row of `spans` is start, stop, first, last.
        """
        if spans.shape[1] != 4 or not 0 < self.settings.bands <= powers.shape[1]:
            raise ValueError("A span is four numbers, and the frames need a column for each band.")
        cdef const fs_span *span = <const fs_span *>&spans[0, 0] if spans.shape[0] else NULL
        cdef Py_ssize_t i, written = 0, longest = 0
        for i in range(spans.shape[0]):
            if not 0 <= span[i].start <= span[i].first <= span[i].last <= span[i].stop <= powers.shape[0]:
                raise ValueError("A span is not within the frames.")
            longest = max(longest, span[i].stop - span[i].start)
            written += span[i].last - span[i].first
        if longest >= 1 << 24:
            raise ValueError("A span is too long.")
        values = np.empty((written, self.settings.outputs), np.float32)
        levels, contrasts = np.empty(written, np.float32), np.zeros(spans.shape[0], np.float32)
        if not longest:
            return values, levels, contrasts
        cdef const fs_enhance_kernels *table = <const fs_enhance_kernels *>kernels().enhance
        cdef unsigned char[::1] workspace = np.empty(table.workspace_bytes(&self.settings, longest), np.uint8)
        cdef float[:, ::1] value_view = values
        cdef float[::1] level_view = levels, contrast_view = contrasts
        cdef fs_description out = fs_description(NULL, NULL, &contrast_view[0])
        if written:
            out.features, out.levels = &value_view[0, 0], &level_view[0]
        with nogil:
            table.describe(&self.settings, &powers[0, 0], powers.shape[1], span, spans.shape[0], out, &workspace[0])
        return values, levels, contrasts
