"""Options that take one value but are given several. The parser would silently keep the last."""

from __future__ import annotations

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from oarlock.cli._terminal import complain
from oarlock.errors import InputError

# Repeating this asks for both. Repeating any other is how scripts override a default.
_STAGE = "--then"


class CommandWithoutRepeats(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count == 1 or option.multiple or (option.is_flag and not option.secondary_opts):
                continue
            name = "/".join([*option.opts, *option.secondary_opts])
            if name == _STAGE:
                raise InputError(f"{name} takes one {option.metavar}, but is given {count} times")
            complain(f"{name} is given {count} times, and only the last counts", "note")
        return super().parse_args(ctx, args)
