"""The errors that a bad model, input or request raises."""

import re

# How a message names an option: `size=`, `raw=True`, `task='text'`, or `*then` for more models.
_KEYWORD = re.compile(r"`([a-z_]+)=(?:True|'([a-z0-9-]+)')?`|`\*(then)`")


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


# What Python raises when a file's attribute or operand has a type, length or value that no writer
# would give it.
_SIGNS_OF_NONSENSE = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)
NAMED_ERRORS = (OarlockError, *_SIGNS_OF_NONSENSE)


def error_at(place: str, error: Exception) -> OarlockError:
    """One of `NAMED_ERRORS` as an OarlockError that says where in the model it arose."""
    if isinstance(error, OarlockError):
        return type(error)(f"{place}: {error}")
    detail = f"{type(error).__name__}: {str(error)[:200]}"
    return ModelError(f"{place}: its attributes or operands make no sense ({detail})")


def with_flags(message: str) -> str:
    """For users of the commands, with each keyword that it names spelled as its flag."""

    def flag(match: re.Match[str]) -> str:
        return f"--{(match[1] or match[3]).replace('_', '-')} {match[2] or ''}".rstrip()

    return _KEYWORD.sub(flag, message)
