"""NMF against scikit-learn, on magnitude spectra of speech. torchnmf does not import with today's torch."""

import warnings
from functools import cache, partial

import numpy as np

import fastspeech as fs
from bench import data
from bench.race import Cell, Race

KL, EUCLIDEAN = "kullback-leibler", "frobenius"
NAMES = {KL: "KL", EUCLIDEAN: "Euclidean"}


@cache
def spectra(rows, bands):
    """Mel bands, or every bin of an FFT if there are more than 128."""
    samples = data.speech(rows / 100 + 0.2)
    if bands <= 128:
        return fs.MelFilterBank(n_mels=bands, n_fft=1024, power=1)(samples)[:rows]
    frames = np.lib.stride_tricks.sliding_window_view(samples, 2 * bands - 2)[::160][:rows]
    return np.abs(np.fft.rfft(frames * np.hanning(2 * bands - 2))).astype(np.float32)


def loss_of(X, W, H, loss):
    X, model = X.astype(np.float64), np.maximum(W @ H, 1e-20, dtype=np.float64)
    if loss == EUCLIDEAN:
        return ((X - model) ** 2).sum() / 2
    return (X * np.log(np.maximum(X, 1e-20) / model) - X + model).sum()


def their_model(rank, **settings):
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    warnings.simplefilter("ignore", ConvergenceWarning)
    return NMF(rank, random_state=0, **settings)


def fit(rows, bands, rank, loss, iterations, threads):
    """The same start and the same multiplicative updates on both sides."""
    X, generator = spectra(rows, bands), np.random.default_rng(0)
    size = np.float32(np.sqrt(X.mean() / rank))
    W, H = (size * (0.1 + generator.random(shape, np.float32)) for shape in [(rows, rank), (rank, bands)])
    settings = {"init": "custom", "solver": "mu", "beta_loss": loss, "max_iter": iterations, "tol": 0}

    def agree(ours, theirs, name):
        # Its float32 sums let a component's scale drift against its activations'.
        shapes = [model.components_ / model.components_.max(axis=1, keepdims=True) for model in (ours, theirs)]
        np.testing.assert_allclose(*shapes, atol=5e-3)

    peer = their_model(rank, **settings)
    peers = {"scikit-learn": lambda: peer.fit(X, W=W.copy(), H=H.copy())}
    products = rank * (4 * bands if loss == KL else 2 * bands + 1.5 * rank)
    ours = fs.NMF(rank, n_jobs=threads, **settings)
    return Race(lambda: ours.fit(X, W=W, H=H), peers, agree, flops=2 * rows * iterations * products)


def transform(rows, bands, rank, loss, iterations, threads, solver="mu"):
    X = spectra(max(rows, 2000), bands)
    settings = {"solver": solver, "beta_loss": loss, "max_iter": iterations, "tol": 0}
    ours, peer = fs.NMF(rank, n_jobs=threads, init="random", **settings).fit(X[:2000]), their_model(rank, **settings)
    peer.components_, peer.n_components_, peer.n_features_in_ = ours.components_, rank, bands
    X = X[:rows]

    def agree(ours, theirs, name):
        np.testing.assert_allclose(ours, theirs, atol=5e-3 * theirs.max())

    products = rank * (2 * bands * iterations if loss == KL else bands + rank * iterations)
    return Race(
        lambda: ours.transform(X), {"scikit-learn": lambda: peer.transform(X)}, agree, flops=2 * rows * products
    )


def equal_loss(rows, bands, rank, iterations, threads):
    """Each side from its own default start; we run as many iterations as reaching the peer's loss takes."""
    X, peer = spectra(rows, bands), their_model(rank, solver="cd", max_iter=iterations, tol=0)
    goal = 1.001 * peer.fit(X).reconstruction_err_
    history = fs.NMF(rank, max_iter=5 * iterations, tol=0, n_jobs=threads).fit(X).loss_history_
    needed = 10 * int(np.argmax(np.sqrt(2 * history) <= goal))
    assert needed, "we do not reach the peer's loss"

    def agree(ours, theirs, name):
        assert ours.reconstruction_err_ <= 1.001 * theirs.reconstruction_err_

    ours = fs.NMF(rank, max_iter=needed, tol=0, n_jobs=threads)
    return Race(lambda: ours.fit(X), {"scikit-learn": lambda: peer.fit(X)}, agree)


def cell(job, rows, bands, rank, loss, iterations, threads=2, suite="grid", target=2.0, **extra):
    kind = "descent" if extra.get("solver") == "cd" else NAMES[loss]
    name = f"NMF {job.__name__}, {kind}, {rows:,} x {bands:,}, rank {rank}, {iterations} iterations"
    return Cell(name, partial(job, rows, bands, rank, loss, iterations, **extra), suite, target, threads)


SHAPES = [(20000, 20, 3), (10000, 80, 16), (4000, 128, 128), (4000, 257, 40), (2000, 1025, 3), (2000, 1025, 128)]

CELLS = [
    cell(fit, 60000, 20, 10, KL, 200, suite="headline", target=12),
    cell(transform, 60000, 20, 10, KL, 200, suite="headline", target=12),
    *(cell(job, *shape, loss, 50) for job in (fit, transform) for shape in SHAPES for loss in NAMES),
    *(cell(job, 20000, 40, 10, KL, 50, threads=1) for job in (fit, transform)),
    cell(fit, 200, 20, 5, KL, 200),
    cell(transform, 1, 20, 10, KL, 200),
    cell(transform, 10000, 80, 16, EUCLIDEAN, 50, solver="cd"),
    *(
        Cell(
            f"NMF fit to the loss of 30 steps of descent, {rows:,} x {bands:,}, rank {rank}",
            partial(equal_loss, rows, bands, rank, 30),
        )
        for rows, bands, rank in SHAPES
    ),
]
