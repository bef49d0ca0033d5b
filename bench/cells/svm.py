"""SVC against libsvm, through scikit-learn, and scikit-learn-intelex; mode_filter against scikit-image and SciPy."""

from functools import cache, partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from joblib import parallel_config
from numpy.lib.stride_tricks import sliding_window_view

import fastspeech as fs
from bench.data import RATE, corpus
from bench.race import Cell, Race
from fastspeech.io.manifests import collect

LIBSVM, INTELEX = "scikit-learn", "intelex"
BOTH = (LIBSVM, INTELEX)
FRAME, SHIFT = 256, 60  # samples, in the preset "paper-phones"


class Job(NamedTuple):
    rows: int
    dims: int
    classes: int
    multiclass: str = "ovo"
    kernel: str = "rbf"
    C: float = 10
    labels: str = "phones"  # or "words", whose frames overlap far more
    scaled: bool = True

    def __str__(self):
        shape = f"{self.rows:,} x {self.dims}{', unscaled' * (not self.scaled)}, {self.classes} {self.labels}"
        return f"{self.kernel}, {self.multiclass}, {shape}, C {self.C:,g}"


@cache
def _frames(labels):
    """The segmentation paper's 14 cepstra, each frame labelled by its phone or by its clip's word."""
    mfcc, frames, names = fs.MFCC.preset("paper-phones"), [], []
    source = corpus("english-digits") / "all.csv" if labels == "words" else corpus("russian-sentences") / "audio"
    for recording in collect([source]):
        frames.append(mfcc(recording.path))
        if labels == "words":
            names.append(np.full(len(frames[-1]), recording.label))
        else:
            tier = list(recording.read_tier("phones"))
            centres = (np.arange(len(frames[-1])) * SHIFT + FRAME / 2) / RATE
            places = np.searchsorted([item.end for item in tier[:-1]], centres)
            names.append(np.array([item.label for item in tier])[places])
    return np.vstack(frames), np.concatenate(names)


@cache
def _data(job):
    """Training rows, their classes, and 20,000 more rows. Dimensions past 14 come from the neighbouring frames."""
    frames, names = _frames(job.labels)
    kinds, codes, counts = np.unique(names, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts * (kinds != "pau"), kind="stable")[: job.classes]
    chosen = np.resize(
        np.random.default_rng(0).permutation(np.flatnonzero(np.isin(codes, commonest))), job.rows + 20_000
    )
    lags = [3 * ((number + 1) // 2) * (-1) ** number for number in range(-(-job.dims // 14))]
    X = np.hstack([frames.take(chosen + lag, axis=0, mode="wrap") for lag in lags])[:, : job.dims]
    X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0) if job.scaled else X)
    return X[: job.rows], codes[chosen[: job.rows]], X[job.rows :]


def _settings(job):
    return {"C": job.C, "kernel": job.kernel, "gamma": 1 / job.dims if job.scaled else "scale"}


def _fit_ours(job, threads):
    return fs.SVC(**_settings(job), multiclass=job.multiclass, n_jobs=threads).fit(*_data(job)[:2])


_peer_models = {}  # kept from the fitting cells for the predicting ones


def _fit_peer(name, job, threads):
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC

    model = SVC(**_settings(job))
    if name == INTELEX:
        from sklearnex.svm import SVC as IntelSVC

        model = IntelSVC(**_settings(job), n_jobs=threads)
    if job.multiclass == "ovr":
        model = OneVsRestClassifier(model, n_jobs=threads if name == LIBSVM else None)
    with parallel_config(backend="threading"):  # libsvm releases the GIL, so this spares it the start of processes
        _peer_models[name, job, threads] = model.fit(*_data(job)[:2])
    return model


def _installed(peers):
    return peers if find_spec("sklearnex") else (LIBSVM,)


def _same_classes(ours, theirs, name):
    share = np.mean(ours == theirs)
    assert share >= (0.998 if name == LIBSVM else 0.99), f"{share:.2%} of predictions agree with {name}"


def fit(job, peers, threads):
    probes = _data(job)[2][:2000]
    return Race(
        partial(_fit_ours, job, threads),
        {name: partial(_fit_peer, name, job, threads) for name in _installed(peers)},
        lambda ours, theirs, name: _same_classes(ours.predict(probes), theirs.predict(probes), name),
    )


def predict(job, rows, peers, threads):
    ours, X = _fit_ours(job, threads), _data(job)[2][:rows]
    theirs = {
        name: _peer_models.get((name, job, threads)) or _fit_peer(name, job, threads) for name in _installed(peers)
    }
    products = len(ours.intercept_) if job.kernel == "linear" else len(ours.support_)
    return Race(
        partial(ours.predict, X),
        {name: partial(model.predict, X) for name, model in theirs.items()},
        _same_classes,
        flops=2 * rows * products * job.dims,  # of the dot products alone, without the exponentials
    )


def smooth(count, kinds, window, _threads):
    from scipy.stats import mode
    from skimage.filters.rank import modal

    rng = np.random.default_rng(0)
    runs = np.repeat(rng.integers(kinds, size=count), rng.integers(5, 40, count))[:count]
    labels = np.where(rng.random(count) < 0.1, rng.integers(kinds, size=count), runs)
    image, reach = labels.astype(np.uint8)[None], window // 2
    peers = {"scikit-image": lambda: modal(image, np.ones((1, window), bool))[0]}
    windows = sliding_window_view(np.pad(labels, reach, "edge"), window)
    if window < 50:
        peers["SciPy"] = lambda: mode(windows, axis=1).mode

    def agree(ours, theirs, _):
        """The rules for ties and for the ends differ, but elsewhere each side's label is as frequent."""
        inside = slice(reach, min(count - reach, 50_000))
        votes = [(windows[inside] == side[inside, None]).sum(axis=1) for side in (ours, theirs)]
        np.testing.assert_array_equal(*votes)

    return Race(partial(fs.mode_filter, labels, window), peers, agree)


def _fit_cell(job, peers=BOTH, **options):
    return Cell(f"SVM fit, {job}", partial(fit, job, peers), **options)


def _predict_cell(job, rows, peers=BOTH, **options):
    return Cell(f"SVM predict {rows:,}, {job}", partial(predict, job, rows, peers), **options)


def _filter_cell(count, kinds, window, **options):
    name = f"Mode filter, {count:,} labels of {kinds} kinds, window {window:,}"
    return Cell(name, partial(smooth, count, kinds, window), threads=1, **options)


PAIRS = Job(20_000, 14, 10, labels="words")
REST = PAIRS._replace(multiclass="ovr")
WIDE, MANY, MANY_LINEAR = Job(8_000, 300, 2), Job(5_000, 14, 50), Job(5_000, 14, 50, kernel="linear", C=1)

# Where a cell names one peer, the other is slower by far and would take minutes.
CELLS = [
    _fit_cell(REST, suite="headline", target=10),
    _fit_cell(PAIRS, suite="headline", target=8),
    _predict_cell(REST, 20_000, (INTELEX,), suite="headline", target=6),
    _filter_cell(1_000_000, 10, 9, suite="headline", target=30),
    _fit_cell(Job(200, 2, 2)),
    _fit_cell(Job(200, 300, 2), threads=1),
    _fit_cell(Job(200, 14, 50)),
    _fit_cell(Job(2_000, 14, 10)),
    _fit_cell(Job(2_000, 14, 10, "ovr")),
    _fit_cell(Job(10_000, 2, 3), threads=1),
    _fit_cell(Job(10_000, 70, 10)),
    _fit_cell(Job(5_000, 70, 10, "ovr")),
    _fit_cell(Job(5_000, 300, 10)),
    _fit_cell(WIDE),
    _fit_cell(WIDE, threads=1),
    _fit_cell(MANY),
    _fit_cell(Job(5_000, 14, 5, scaled=False)),
    _fit_cell(Job(3_000, 14, 2, C=10_000, labels="words")),
    _fit_cell(Job(5_000, 14, 5, C=0.01), threads=1),
    _fit_cell(Job(200, 2, 2, kernel="linear", C=1)),
    _fit_cell(Job(200, 300, 2, kernel="linear", C=1)),
    _fit_cell(Job(3_000, 300, 5, kernel="linear", C=1)),
    _fit_cell(Job(2_000, 14, 3, kernel="linear", C=1, scaled=False), threads=1),
    _fit_cell(Job(20_000, 14, 2, kernel="linear", C=1)),
    _fit_cell(MANY_LINEAR),
    _predict_cell(Job(2_000, 14, 10), 1),
    _predict_cell(WIDE, 1),
    _predict_cell(MANY, 1),
    _predict_cell(Job(10_000, 2, 3), 20_000, (INTELEX,), threads=1),
    _predict_cell(Job(10_000, 70, 10), 20_000, (INTELEX,)),
    _predict_cell(WIDE, 20_000, (INTELEX,), threads=1),
    _predict_cell(MANY, 2_000),
    _predict_cell(MANY_LINEAR, 2_000),
    _filter_cell(300, 3, 15),
    _filter_cell(1_000_000, 50, 1_001),
    _filter_cell(1_000_000, 200, 9),
    _fit_cell(Job(10_000, 14, 10), (LIBSVM,), suite="long"),
    _fit_cell(Job(100_000, 14, 10), (LIBSVM,), suite="long"),
]
