"""The errors that a bad model, input or request raises."""


class OarlockError(Exception):
    """Base of every error that a bad model or input raises."""


class ModelError(OarlockError):
    """A model's files are missing, damaged or inconsistent."""


class UnsupportedError(OarlockError):
    """The model or the request is valid, but needs something that Oarlock does not implement."""


class InputError(OarlockError):
    """The tensors or options given do not suit the model."""


class OperandError(OarlockError):
    """An op was given operands that it cannot work on."""


class LimitError(OarlockError):
    """A model or a run goes past a limit on size, memory or time."""
