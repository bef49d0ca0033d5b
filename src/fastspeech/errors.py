"""What fastspeech raises. Each message names the input, the cause and the cure."""


class FastspeechError(Exception):
    """The base of every error that is meant for the user."""


class InputError(FastspeechError, ValueError):
    """A file, array or setting cannot be used."""


class MissingFileError(InputError, FileNotFoundError):
    """A file or folder is not there."""


class ModelFileError(InputError):
    """A model file is damaged, or is not one that this version reads."""


class SequenceTooShortError(InputError):
    """No path through the model is as short as the sequence."""


class NotFittedError(FastspeechError, ValueError, AttributeError):
    """An object was used before `fit`."""
