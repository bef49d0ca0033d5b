"""Turns an estimator into a JSON header and arrays, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath
from fastspeech.io.model_file import write_model
from fastspeech.models.estimator import Estimator

type Arrays = dict[str, NDArray[Any]]


def save(estimator: Estimator, path: StrPath) -> None:
    arrays: Arrays = {}
    write_model(path, _encode(estimator, arrays), arrays)


def _encode(value: Any, arrays: Arrays) -> Any:
    """JSON in which every object names its kind by its first key, so that users' text is never a key."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(pair), arrays) for pair in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # fitting has used it up
    if isinstance(value, Estimator):
        # The library's own class, so that a user's subclass still loads.
        kind: Any = next(kind for kind in type(value).__mro__ if kind.__module__.startswith("fastspeech."))
        # The number of threads belongs to the machine, not to the model.
        settings = {name: getattr(value, name) for name in kind._setting_names() if name != "n_jobs"}
        return {
            "class": kind.__name__,
            "settings": {name: _encode(held, arrays) for name, held in settings.items()},
            "learned": {name: _encode(held, arrays) for name, held in value._learned().items()},
        }
    raise InputError(f"A {type(value).__name__} cannot be saved in a model file. Use text, numbers or arrays.")


def decode(node: Any, arrays: Arrays, find_class: Callable[[str], type[Estimator]]) -> Any:
    """The inverse of saving. Each estimator checks itself as soon as it is whole."""

    def build(node: Any) -> Any:
        match node:
            case list():
                return [build(item) for item in node]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(build(items))
            case {"dict": pairs}:
                return dict(build(pairs))
            case {"objects": items}:
                return np.array(build(items), object)
            case {"array": name}:
                return arrays[name]
            case {"class": name, "settings": settings, "learned": learned}:
                estimator = find_class(name)(**{key: build(held) for key, held in settings.items()})
                vars(estimator).update({key: build(held) for key, held in learned.items()})
                if estimator._learned().keys() != learned.keys():
                    raise ValueError(f"its {name} holds unknown values")
                estimator._check_loaded()
                return estimator
            case dict():
                raise ValueError("it holds a value of an unknown kind")
        return node

    return build(node)
