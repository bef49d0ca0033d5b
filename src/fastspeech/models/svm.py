"""A support vector classifier with scikit-learn's interface."""

import logging
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastspeech._native.svm import Predictor
from fastspeech.errors import InputError
from fastspeech.models import checks
from fastspeech.models.estimator import Estimator
from fastspeech.models.svm_calibration import fit_slope
from fastspeech.models.svm_machines import Floats, Kernel, Machines, Solver

logger = logging.getLogger(__name__)

MOST_ROWS = 4_000_000
MOST_CLASSES = 2_000
LARGEST_VALUE = 1e12


class SVC(Estimator):
    """Soft-margin support vector machines, trained by sequential minimal optimisation.

    The settings are scikit-learn's, with two more. `multiclass` is "ovo", a machine for each pair of classes, or "ovr",
    one for each class against the rest. `n_jobs` is the number of threads, and never changes a result. `cache_size`
    is in megabytes, for all threads together.

    Fitted, as in scikit-learn: `classes_`, `class_weight_`, `support_`, `support_vectors_`, `n_support_`, `dual_coef_`,
    `intercept_`, `n_iter_`, `fit_status_` and, for the linear kernel, `coef_`. With "ovr" and over two classes,
    `dual_coef_` is (classes, support vectors). `gamma_` is the number in use, or None for the linear kernel.
    """

    __slots__ = ("_predictor",)  # outside __dict__, which scikit-learn requires predicting to leave alone

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        multiclass: str = "ovo",
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.multiclass = multiclass
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._check_settings()
        rows = np.ascontiguousarray(checks.as_matrix(X, self, finite=False))
        if len(rows) > MOST_ROWS:
            raise InputError(f"X has {len(rows):,} rows, and SVC takes {MOST_ROWS:,}. Train on a sample of them.")
        kernel = self._choose_kernel(rows)
        classes, codes = _number_classes(y, len(rows))
        weights = _row_weights(sample_weight, len(rows))
        class_weights = self._weigh_classes(classes, codes, weights)
        costs = float(self.C) * weights * class_weights[codes]
        if not (present := np.bincount(codes, costs) > 0).all():
            # A class without weight is left out, like its rows.
            classes, class_weights, codes = classes[present], class_weights[present], (present.cumsum() - 1)[codes]
        if len(classes) < 2:
            found = f"only one class, {classes.tolist()[0]!r}," if len(classes) else "no class"
            raise InputError(f"y has {found} with a weight above zero. SVC needs examples of two or more.")

        solver = Solver(
            kernel,
            pairwise=self.multiclass == "ovo" and len(classes) > 2,
            tolerance=float(self.tol),
            max_iterations=10**8 + 1000 * len(rows) if self.max_iter == -1 else min(int(self.max_iter), 2**62),
            shrinking=bool(self.shrinking),
            cache_bytes=int(min(float(self.cache_size), 2.0**40) * 2**20),
            n_jobs=self.n_jobs,
        )
        machines, iterations, converged = solver.train(rows, codes, costs)
        slope = None
        if self.probability:
            slope = fit_slope(solver, rows, codes, costs, checks.random_generator(self.random_state))
        if not converged:
            logger.warning("SVC stopped before it reached tol=%g. Scale X, or raise max_iter or tol.", self.tol)

        self._predictor: Predictor | None = None
        self.classes_, self.class_weight_, self.n_features_in_ = classes, class_weights, rows.shape[1]
        self.gamma_, self.centre_, self.spread_ = kernel
        self.support_, self.support_vectors_, self.n_support_, self.dual_coef_, self.intercept_, self.pairwise_ = (
            machines
        )
        self.n_iter_, self.fit_status_, self.slope_ = iterations, int(not converged), slope
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self._run(X)[0]
        return self.classes_.take(winners)

    def decision_function(self, X: ArrayLike) -> Floats:
        """(rows, classes) scores, largest for the predicted class; for two classes (rows,), positive for the second.

        With pairwise machines the scores are votes, or with `decision_function_shape="ovo"` each pair's own value.
        """
        self._require_fitted()
        scores = self._run(X, decisions=not self.pairwise_ or self.decision_function_shape == "ovo", votes=True)[1]
        return scores[:, 0] if len(self.classes_) == 2 else scores

    # These are properties so that hasattr, which scikit-learn's tools ask, follows the `probability` setting.
    @property
    def predict_proba(self) -> Callable[[ArrayLike], Floats]:
        """Calibrated (rows, classes) probabilities, whose largest is the predicted class."""
        self._require_probability()
        return self._predict_proba

    @property
    def predict_log_proba(self) -> Callable[[ArrayLike], Floats]:
        """The logarithms of `predict_proba`, always finite."""
        self._require_probability()
        return self._predict_log_proba

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows that are predicted correctly."""
        predicted = self.predict(X)
        right = predicted == _as_labels(y, len(predicted))
        return float(np.average(right, weights=_row_weights(sample_weight, len(right))))

    @property
    def coef_(self) -> Floats:
        self._require_fitted()
        if self.gamma_ is not None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._machines().weights(self.centre_)

    def _require_probability(self) -> None:
        if not self.probability:
            raise AttributeError("This SVC gives no probabilities. Fit it with probability=True.")

    def _predict_log_proba(self, X: ArrayLike) -> Floats:
        self._require_fitted()
        if self.slope_ is None:
            raise InputError("This SVC was fitted with probability=False. Fit it again with probability=True.")
        logs = self._run(X, slopes=np.array([self.slope_], np.float64))[1][:, 0].astype(np.float64)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))  # the kernel's sums are 1 only in single precision
        return logs

    def _predict_proba(self, X: ArrayLike) -> Floats:
        return np.exp(self._predict_log_proba(X))

    def _run(self, X: ArrayLike, **wanted: Any) -> tuple[NDArray[np.int32], Any]:
        if (predictor := getattr(self, "_predictor", None)) is None:
            self._require_fitted()
            predictor = self._predictor = self._machines().pack(Kernel(self.gamma_, self.centre_, self.spread_))
        rows = np.ascontiguousarray(checks.as_matrix(X, self, finite=False, fitted=True))
        result = predictor.predict(rows, self.n_jobs, break_ties=self.break_ties, **wanted)
        if result is None:
            checks.require_finite(rows)
            raise InputError("X has values too large to compute with. Scale it as the training rows were.")
        return result

    def _machines(self) -> Machines:
        return Machines(
            self.support_, self.support_vectors_, self.n_support_, self.dual_coef_, self.intercept_, self.pairwise_
        )

    def _check_settings(self) -> None:
        checks.require_number("C", self.C, most=LARGEST_VALUE, above=True)
        checks.require_choice("kernel", self.kernel, ("rbf", "linear"))
        if isinstance(self.gamma, str):
            checks.require_choice("gamma", self.gamma, ("scale", "auto"))
        else:
            checks.require_number("gamma", self.gamma)
        checks.require_choice("multiclass", self.multiclass, ("ovo", "ovr"))
        checks.require_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        if self.multiclass == "ovr" and self.decision_function_shape == "ovo":
            raise InputError("decision_function_shape='ovo' needs pairwise machines. Set multiclass='ovo' too.")
        for name in ("shrinking", "probability", "break_ties"):
            checks.require_choice(name, getattr(self, name), (False, True))
        checks.require_number("tol", self.tol, above=True)
        checks.require_number("cache_size", self.cache_size, above=True)
        checks.require_count("max_iter", self.max_iter, least=-1)

    def _choose_kernel(self, rows: NDArray[Any]) -> Kernel:
        if not max(-rows.min(), rows.max()) <= LARGEST_VALUE:
            checks.require_finite(rows)
            raise InputError(f"X has values beyond {LARGEST_VALUE:g}, which SVC cannot compute with. Scale it.")
        centre = np.einsum("ij->j", rows, dtype=np.float64) / len(rows)
        centred = rows - centre
        distances = np.einsum("ij,ij->i", centred, centred)
        if self.kernel == "linear":
            return Kernel(None, centre, 0.0)
        mean_distance, offsets = distances.sum() / len(rows), centre - centre.sum() / len(centre)
        if self.gamma == "scale":
            scatter = mean_distance + offsets @ offsets  # the width times the variance of all values
            gamma = 1 / scatter if scatter > 1e-300 else 1.0
        else:
            gamma = 1 / len(centre) if self.gamma == "auto" else float(self.gamma)
        return Kernel(float(gamma), centre, float(gamma * max(mean_distance, distances.max() / 32)))

    def _weigh_classes(self, classes: NDArray[Any], codes: NDArray[np.intp], weights: Floats) -> Floats:
        if not isinstance(self.class_weight, Mapping):
            checks.require_choice("class_weight", self.class_weight, (None, "balanced"))
            if self.class_weight is None:
                return np.ones(len(classes))
            return len(codes) / (len(classes) * np.bincount(codes))
        labels = classes.tolist()
        unknown = [label for label in self.class_weight if label not in labels]
        # A fold may lack a weighted class, but then every class that it has is named.
        if unknown and any(label not in self.class_weight for label in labels):
            raise InputError(f"class_weight names {unknown}, which y does not have. Its classes are {labels}.")
        for label, weight in self.class_weight.items():
            checks.require_number(f"class_weight[{label!r}]", weight, most=LARGEST_VALUE)
        return np.array([self.class_weight.get(label, 1) for label in labels], np.float64)

    def _check_loaded(self) -> None:
        self._check_settings()
        checks.require_count("n_features_in_", self.n_features_in_)
        checks.require_shape("classes_", self.classes_, (None,), "biufUSOMm")
        checks.require_count("the number of classes", len(self.classes_), 2, MOST_CLASSES)
        checks.require_shape("n_support_", self.n_support_, self.classes_.shape, "i")
        count = int(self.n_support_.sum())
        checks.require_shape("support_vectors_", self.support_vectors_, (count, self.n_features_in_))
        checks.require_shape("support_", self.support_, (count,), "i")
        checks.require_shape("centre_", self.centre_, (self.n_features_in_,))
        classes = len(self.classes_)
        checks.require_choice("pairwise_", self.pairwise_, (False, classes > 2))
        machines = classes * (classes - 1) // 2 if self.pairwise_ or classes == 2 else classes
        rows = classes - 1 if self.pairwise_ else machines
        checks.require_shape("dual_coef_", self.dual_coef_, (rows, len(self.support_vectors_)))
        checks.require_shape("intercept_", self.intercept_, (machines,))
        checks.require_count("the smallest of n_support_", self.n_support_.min(), 0)
        checks.require_number("spread_", self.spread_)
        for name in ("gamma_", "slope_"):
            if getattr(self, name) is not None:
                checks.require_number(name, getattr(self, name))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags, tags.target_tags.required = "classifier", ClassifierTags(), True
        return tags


def _as_labels(y: ArrayLike | None, count: int) -> NDArray[Any]:
    if y is None:
        raise InputError("SVC requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if labels.shape == (count, 1):
        category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
        warnings.warn("A column-vector y was passed when a 1d array was expected. Use y.ravel().", category, 4)
        return labels[:, 0]
    if labels.shape != (count,):
        raise InputError(
            f"y should be a 1d array with a label for each of X's {count:,} rows, not shape {labels.shape}."
        )
    return labels


def _number_classes(y: ArrayLike, count: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    labels = _as_labels(y, count)
    try:
        classes = np.unique(labels)
    except TypeError:
        raise InputError(
            "Unknown label type: y mixes kinds that cannot be sorted. Use all text or all numbers."
        ) from None
    if classes.dtype.kind == "f":
        checks.require_finite(labels, "y")
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and (classes % 1).any()):
        raise InputError("Unknown label type: y is continuous. SVC needs class labels, such as whole numbers or text.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has {len(classes):,} classes, and SVC takes {MOST_CLASSES:,}. Merge the rare ones.")
    return classes, classes.searchsorted(labels)


def _row_weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    weights = np.asarray(sample_weight, np.float64)
    weights = np.full(count, weights) if weights.ndim == 0 else weights
    checks.require_shape("sample_weight", weights, (count,))
    if weights.min() < 0 or not 0 < weights.max() <= LARGEST_VALUE:
        raise InputError(f"sample_weight must be from 0 to {LARGEST_VALUE:g}, and not all weights may be zero.")
    return weights
