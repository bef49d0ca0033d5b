"""NMF activations of the mel bands, computed in the same pass as the bands."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastspeech._native.nmf import SOLVERS
from fastspeech._native.threads import spans
from fastspeech.errors import InputError
from fastspeech.features.extractor import Extractor, as_clips
from fastspeech.features.presets import Preset
from fastspeech.io.audio import Audio
from fastspeech.models.checks import as_matrix, require_choice, require_count, require_shape
from fastspeech.models.nmf import NMF

_MOST_TRAINING_FRAMES = 100_000  # A basis has a few hundred values, so more frames than this change nothing.
_CLIPS_AT_ONCE = 64

_RAW_ACTIVATIONS: Preset = {"power": 1, "square_root": False, "floor": 0.0, "n_updates": 50, "log": False}


@dataclass(eq=False, repr=False, kw_only=True)
class NMFFeatures(Extractor):
    """How much of each learned spectral part, `components_` (n_components, n_mels), a frame holds.

    The defaults stop after three updates and take logarithms: converged activations are mostly near zero, which suits
    no Gaussian model.
    """

    n_components: int = 13
    n_updates: int = 3
    beta_loss: str = "kullback-leibler"
    square_root: bool = True
    floor: float = 1e-3
    log: bool = True
    deltas: int = 2
    max_iter: int = 200

    _PRESETS: ClassVar[dict[str, Preset]] = {
        "default": {},
        "paper-words": _RAW_ACTIVATIONS | {"n_components": 10, "deltas": 1},
        "paper-phones": {"n_components": 14, "deltas": 0},
    }

    def fit(self, clips: Iterable[Audio], y: object = None) -> Self:
        """Learn the basis from the clips' frames: all of them, or an even sample of many."""
        self._check_settings()
        bank, clips = self.filter_bank(), as_clips(clips)
        kept, step, seen = np.empty((0, bank.width), np.float32), 1, 0
        for batch in spans(len(clips), _CLIPS_AT_ONCE):
            pieces = [kept]
            for bands in bank._transform(clips, batch):
                pieces.append(bands[-seen % step :: step].copy())
                seen += len(bands)
            kept = np.concatenate(pieces)
            while len(kept) > _MOST_TRAINING_FRAMES:
                kept, step = kept[::2], 2 * step
        if not seen:
            raise InputError("There is no frame to learn from. Give at least one clip that is longer than a frame.")
        return self.fit_bands(kept)

    def fit_bands(self, bands: ArrayLike) -> Self:
        """Learn the basis from (frames, bands) mel powers, as `filter_bank()` gives them."""
        self._check_settings()
        powers = as_matrix(bands, self)
        require_shape("bands", powers, (None, self._framing().band_columns))
        powers = np.maximum(powers[:: -(-len(powers) // _MOST_TRAINING_FRAMES), -self.n_mels :], 0)
        if not powers.any():
            raise InputError("The clips are digital silence, so there is nothing to learn. Check the recordings.")
        values = (np.sqrt(powers) if self.square_root else powers) + self.floor
        model = NMF(
            self.n_components, solver="mu", beta_loss=self.beta_loss, max_iter=self.max_iter, n_jobs=self.n_jobs
        )
        parts = model.fit(values / values.max()).components_.astype(np.float32)
        # With equal sums a flat start favours no part. Their order, by mean band, is for people who look at them.
        parts /= np.maximum(parts.sum(axis=1, keepdims=True), 1e-30)
        self.components_ = parts[np.argsort((parts * np.arange(self.n_mels)).sum(axis=1), kind="stable")]
        self.n_iter_ = model.n_iter_
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "components_" in vars(self)

    def _check_settings(self) -> None:
        self._framing()
        require_count("n_components", self.n_components, 1, 1024)
        require_count("n_updates", self.n_updates, 1, 10_000)
        require_choice("beta_loss", self.beta_loss, ("kullback-leibler", "frobenius"))
        require_choice("square_root", self.square_root, (False, True))
        require_choice("log", self.log, (False, True))

    def _kernel_settings(self) -> dict[str, Any]:
        self._check_settings()
        self._require_fitted()
        require_shape("components_", self.components_, (self.n_components, self.n_mels))
        if self.components_.min() < 0:
            raise InputError("components_ has negative values. Fit again.")
        return super()._kernel_settings() | {
            "features": "activations",
            "components": np.ascontiguousarray(self.components_, np.float32),
            "solver": SOLVERS.index("mu" if self.beta_loss == "frobenius" else self.beta_loss),
            "iterations": int(self.n_updates),
            "square_root": self.square_root,
            "log": self.log,
        }
