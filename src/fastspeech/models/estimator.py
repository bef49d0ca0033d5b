"""What every object with settings shares: scikit-learn's protocol, and saving."""

import os
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastspeech.errors import InputError, NotFittedError


class Estimator:
    """Settings are the arguments of `__init__`, stored untouched; what `fit` learns ends in an underscore.

    Those two are all that is saved or pickled. Values may be None, numbers, text, arrays, other estimators, and lists,
    tuples or dicts of them. Attributes that start with an underscore are caches, such as plans.
    """

    # A slot, because scikit-learn requires that predicting leaves __dict__ as it was.
    __slots__ = ("__dict__", "__weakref__", "_built")

    @classmethod
    def _setting_names(cls) -> tuple[str, ...]:
        code = cls.__init__.__code__
        return code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in self._setting_names()}
        for name, value in list(settings.items()):
            if deep and isinstance(value, Estimator):
                settings |= {f"{name}__{inner}": held for inner, held in value.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        names = self._setting_names()
        for key, value in sorted(settings.items()):
            name, _, inner = key.partition("__")
            if name not in names:
                raise InputError(f"{type(self).__name__} has no parameter {name!r}. It has: {', '.join(names)}.")
            if inner:
                getattr(self, name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, atomically. `fastspeech.load` reads it."""
        from fastspeech.models.saving import save

        self._require_fitted()
        save(self, path)

    def _learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_") and not name.startswith("_")}

    def __sklearn_is_fitted__(self) -> bool:
        return any(name[-1] == "_" and name[0] != "_" for name in vars(self))

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise _not_fitted(f"This {type(self).__name__} is not fitted yet. Call fit first, or load a model.")

    def _check_loaded(self) -> None:
        """Raise ValueError unless the settings and learned values agree with each other. `load` calls it."""
        raise ValueError(f"a {type(self).__name__} cannot be loaded")

    def _derived[Built](self, build: Callable[..., Built], *sources: Any) -> Built:
        """`build(*sources)`, remembered until a source changes, even in place. Sources are arrays, text or numbers."""
        key = [(item.shape, item.tobytes()) if isinstance(item, np.ndarray) else item for item in sources]
        if not hasattr(self, "_built"):
            self._built: dict[str, tuple[list[Any], Any]] = {}
        known = self._built.get(build.__name__)
        if known is None or known[0] != key:
            known = self._built[build.__name__] = key, build(*sources)
        return known[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        import inspect

        defaults = inspect.signature(type(self).__init__).parameters
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name].default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it is imported already.
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))


def _not_fitted(message: str) -> Exception:
    """Where scikit-learn is in use, an error that its handlers catch too."""
    if theirs := sys.modules.get("sklearn.exceptions"):
        members = {"__reduce__": lambda error: (_not_fitted, error.args)}
        return type("NotFittedError", (NotFittedError, theirs.NotFittedError), members)(message)
    return NotFittedError(message)
