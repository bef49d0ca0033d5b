"""Opens model files."""

from typing import Any

import fastspeech
from fastspeech.errors import ModelFileError
from fastspeech.io.atomic import StrPath
from fastspeech.io.model_file import read_model
from fastspeech.models.estimator import Estimator
from fastspeech.models.saving import decode


def load(path: StrPath) -> Any:
    """The object that `save` wrote. No code from the file runs, and all shapes are checked before it is returned."""
    header, arrays = read_model(path)
    try:
        model = decode(header, arrays, _find_class)
        if not isinstance(model, Estimator):
            raise ValueError("it holds no model")
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(
            f"{path}: the model is damaged or inconsistent ({str(error).rstrip('.')}). Restore it, or train it again."
        ) from error
    return model


def _find_class(name: str) -> type[Estimator]:
    """A file names classes, never modules, so code can move. The outermost is public, and importing it defines the
    classes of its parts."""
    getattr(fastspeech, name, None)
    kinds = Estimator.__subclasses__()
    for kind in kinds:
        if kind.__name__ == name and kind.__module__.startswith("fastspeech."):
            return kind
        kinds += kind.__subclasses__()
    raise ValueError(f"this version has no class {name!r}")
