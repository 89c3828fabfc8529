"""No-op versions of the decorators and `with` blocks that control gradients or tracing."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any


def _unchanged(function: Any = None, *_: Any, **__: Any) -> Any:
    """Serves as `@name`, as `@name(...)` and as `with name(...)`."""
    return function if callable(function) else _Unchanged()


class _Unchanged:
    def __call__(self, function: Any) -> Any:
        return function

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        pass


# Paddle's CPU build turns `auto_cast` off too.
_NAMES = """
    no_grad no_grad_ set_grad_enabled auto_cast amp_guard to_static not_to_static declarative
    deprecated dygraph_only static_only non_static_only
"""
DECORATORS = {
    **dict.fromkeys(_NAMES.split(), _unchanged),
    "signature_safe_contextmanager": contextmanager,
}
