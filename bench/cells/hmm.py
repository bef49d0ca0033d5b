"""GMMHMM against hmmlearn and pomegranate."""

import copy
from functools import partial

import numpy as np

import fastspeech as fs
from bench.data import features
from bench.race import Cell, Race


def _hmmlearn(start, iterations):
    from hmmlearn import hmm

    # "scaling" is hmmlearn's faster form. It underflows on long left-to-right models, where users keep the default.
    settings = {"n_iter": iterations, "tol": -np.inf, "init_params": ""}
    settings["implementation"] = "scaling" if start.topology == "ergodic" or start.n_components < 10 else "log"
    if start.n_mix == 1:
        model = hmm.GaussianHMM(start.n_components, covars_prior=0, **settings)
        model.means_, model.covars_ = start.means_[:, 0].copy(), start.covars_[:, 0].copy()
    else:
        model = hmm.GMMHMM(start.n_components, start.n_mix, **settings)
        model.weights_, model.means_, model.covars_ = start.weights_.copy(), start.means_.copy(), start.covars_.copy()
    model.startprob_, model.transmat_ = start.startprob_.copy(), start.transmat_.copy()
    return model


def _pomegranate(start, iterations):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel
    from pomegranate.hmm import DenseHMM

    tensor = partial(torch.tensor, dtype=torch.float32)
    states = []
    for weights, means, variances in zip(start.weights_, start.means_, start.covars_, strict=True):
        pairs = zip(means, variances, strict=True)
        parts = [Normal(tensor(mean), tensor(variance), "diag", check_data=False) for mean, variance in pairs]
        states.append(GeneralMixtureModel(parts, tensor(weights), check_data=False) if start.n_mix > 1 else parts[0])
    ends = torch.ones(start.n_components)
    model = DenseHMM(
        states, tensor(start.transmat_), tensor(start.startprob_), ends, max_iter=iterations, check_data=False
    )
    model.tol = -np.inf  # or it stops early
    return model


def race(job, topology, n_states, n_mix, n_sequences, n_frames, iterations, peers, threads):
    X, lengths = features(n_sequences * n_frames, 20), [n_frames] * n_sequences
    start = fs.GMMHMM(n_states, n_mix, n_iter=0, tol=0, topology=topology, end="any", n_jobs=threads).fit(X, lengths)
    start.set_params(n_iter=iterations, init_params="")
    jobs = {}
    if "hmmlearn" in peers:
        model = _hmmlearn(start, iterations)
        jobs["hmmlearn"] = {
            "fit": lambda: _hmmlearn(start, iterations).fit(X, lengths),
            "score": lambda: model.score(X, lengths),
            "Viterbi": lambda: model.predict(X, lengths),
        }[job]
    # pomegranate's fit of a long left-to-right model ends in NaN.
    if "pomegranate" in peers and not (job == "fit" and topology == "left-right" and n_states > 10):
        import torch

        batch, dense = torch.from_numpy(X).reshape(n_sequences, n_frames, -1), _pomegranate(start, iterations)
        jobs["pomegranate"] = {
            "fit": lambda: _pomegranate(start, iterations).fit(batch),
            "score": lambda: float(dense.log_probability(batch).sum()),
            "Viterbi": lambda: dense.viterbi(batch).numpy().ravel(),
        }[job]

    def agree(ours, theirs, name):
        if job == "Viterbi":
            assert (ours == theirs).mean() > 0.999
        elif job == "score":
            assert abs(ours / theirs - 1) < 1e-4
        elif name == "hmmlearn":
            np.testing.assert_allclose(ours.history_, theirs.monitor_.history, rtol=1e-3)
        else:  # it also learns where sequences end, which costs a few units for each of them
            assert abs(ours.score(X, lengths) / float(theirs.log_probability(batch).sum()) - 1) < 0.02

    ours = {
        "fit": lambda: copy.copy(start).fit(X, lengths),
        "score": lambda: start.score(X, lengths),
        "Viterbi": lambda: start.predict(X, lengths),
    }
    return Race(ours[job], jobs, agree)


def _cells(topology, n_states, n_mix, n_sequences, n_frames, iterations, *, peers=("hmmlearn", "pomegranate"),
           threads=2, suite="grid", targets=(2, 2, 2)):  # fmt: skip
    shape = f"{n_states} states x {n_mix}, {topology}, {n_sequences:,} x {n_frames:,} frames"
    for job, target in zip(("fit", "score", "Viterbi"), targets, strict=True):
        prepare = partial(race, job, topology, n_states, n_mix, n_sequences, n_frames, iterations, peers)
        name = f"HMM {job}, {shape}" + f", {iterations} iterations" * (job == "fit")
        yield Cell(name, prepare, suite, target, threads)


# pomegranate steps through time in Python, so is no peer on one long sequence; hmmlearn's mixtures of 32 take minutes.
CELLS = [
    *_cells("left-right", 5, 4, 300, 50, 10, suite="headline", targets=(25, 12, 12)),
    *_cells("ergodic", 3, 1, 1, 100_000, 3, peers=["hmmlearn"]),
    *_cells("ergodic", 3, 1, 3000, 10, 2),
    *_cells("left-right", 8, 1, 1, 100, 10, peers=["hmmlearn"]),
    *_cells("left-right", 40, 1, 100, 100, 2, threads=1),
    *_cells("ergodic", 30, 1, 1, 20_000, 2, peers=["hmmlearn"], threads=1),
    *_cells("ergodic", 200, 1, 1, 4000, 2, peers=["hmmlearn"]),
    *_cells("ergodic", 200, 1, 50, 40, 1),
    *_cells("left-right", 3, 32, 400, 50, 2, peers=["pomegranate"]),
]
