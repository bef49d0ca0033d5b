"""The features of the default recipes: speech apart from noise, in its context, reduced to what tells words apart."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastspeech._native.enhance import Enhancer
from fastspeech.errors import InputError
from fastspeech.models.checks import require_number, require_shape
from fastspeech.models.estimator import Estimator
from fastspeech.tasks.words.spectra import BANDS, Counts, Floats

LEAST_CONTRAST = 0.6  # Steady noise stays under this; see find_contrast in csrc/enhance.


class Described(NamedTuple):
    values: Floats  # frames x values
    levels: Floats  # each frame's power over that of its span's loudest frame
    contrasts: Floats  # for each span, how far it rises over its noise


class WordFeatures(Estimator):
    """The arguments are those of `fs_enhancer` in csrc/enhance/enhance.h. A model file keeps them all."""

    def __init__(
        self,
        bases: Floats,
        mixing: Floats,
        taps: Floats,
        projection: Floats | None = None,
        updates: int = 3,
        noise_scale: float = 1.2,
        least_gain: float = 0.15,
        floor: float = 5e-5,
        mean_share: float = 0.5,
    ) -> None:
        self.bases, self.mixing, self.taps, self.projection = bases, mixing, taps, projection
        self.updates, self.noise_scale, self.least_gain = updates, noise_scale, least_gain
        self.floor, self.mean_share = floor, mean_share

    @property
    def bands(self) -> int:
        return self.bases.shape[1]

    @cached_property
    def _enhancer(self) -> Enhancer:
        return Enhancer(**self.get_params())

    def __call__(self, powers: Floats, spans: Counts) -> Described:
        """A row of `spans` is start, stop, first, last: frames first to last are described in the light of the frames
        start to stop, whose noise, level and mean are taken out."""
        return Described(*self._enhancer.describe(powers, spans))

    def projected(self, projection: Floats) -> WordFeatures:
        return WordFeatures(**self.get_params()).set_params(projection=np.ascontiguousarray(projection, np.float32))

    def _check_loaded(self) -> None:
        for name in ("bases", "mixing", "taps", "projection"):
            require_shape(name, getattr(self, name), (None, None))
        for name in ("noise_scale", "least_gain", "floor"):
            require_number(name, getattr(self, name), 1e-12, 100)
        require_number("mean_share", self.mean_share, 0, 1)
        if self.bands > BANDS or self.bases.min(initial=0) < 0:
            raise InputError("The NMF bases do not fit the filter bank.")
        self._enhancer  # noqa: B018 (building it checks the shapes)


def has_sound(powers: Floats, spans: Counts) -> np.ndarray:
    """Which spans hold more than silence or steady noise."""
    unused = np.ones((1, 1), np.float32)
    meter = Enhancer(powers[:0], np.ones((1, powers.shape[1]), np.float32), unused, None, 0, 0, 0, 0, 0)
    return meter.describe(powers, spans[:, [0, 1, 0, 0]].copy())[2] >= LEAST_CONTRAST
