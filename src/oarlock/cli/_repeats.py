"""Options that take one value but are given several. The parser would silently keep the last."""

from __future__ import annotations

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from oarlock.cli._terminal import complain


class CommandWithoutRepeats(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count == 1 or option.multiple or (option.is_flag and not option.secondary_opts):
                continue
            name = "/".join([*option.opts, *option.secondary_opts])
            complain(f"{name} is given {count} times, and only the last counts", "note")
        return super().parse_args(ctx, args)
