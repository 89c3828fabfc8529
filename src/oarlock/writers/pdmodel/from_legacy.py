"""Translates the legacy programs of other releases, and Lite's."""

from __future__ import annotations

from oarlock.formats.program import Block, Operation
from oarlock.frontends.common.survey import Seen
from oarlock.frontends.paddle.op import spelling
from oarlock.frontends.paddle.registry import find_rule
from oarlock.writers.pdmodel.definitions import RELEASE
from oarlock.writers.pdmodel.translator import Translator
from oarlock.writers.pdmodel.whole import PendingOp

# From 2.5 these give rank 0 where they gave the shape [1].
_ONCE_VECTORS = (
    *("reduce_", "arg_m", "matmul", "squeeze", "mean", "slice", "strided_slice", "size"),
    *("p_norm", "frobenius_norm", "logsumexp", "dist", "l1_norm", "squared_l2_norm", "trace"),
    *("is_empty", "equal_all", "allclose", "determinant", "matrix_rank", "nll_loss", "kldiv_loss"),
    *("einsum", "kthvalue", "mode"),
)


class FromLegacy(Translator):
    def translate(self) -> None:
        self.d.root.variables.update(self.program.block.variables)
        self.translate_block(self.program.block)

    def names(self, variable: str) -> list[str]:
        return [variable]

    def bind(self, variable: str, values: list[str]) -> None:
        (value,), d = values, self.d
        is_unpacked = variable in d.weights or self._is_written_once(variable)
        if value in d.weights and value not in self.program.weights and is_unpacked:
            d.weights[variable] = d.weights.pop(value)
        else:
            d.give(value, variable)

    def _is_written_once(self, variable: str) -> bool:
        return self.writers[variable] == 1 and all(p.name != variable for p in self.program.outputs)

    def translate_operation(self, operation: Operation, seen: Seen) -> None:
        if operation.type == "subgraph":  # ordinary ops, set aside for an accelerator
            self.d.block.variables.update(operation.blocks[0].variables)
            self.translate_block(operation.blocks[0])
            return
        op = self._pending(operation, seen)
        has_scalars = self.program.dialect == "legacy" and op.release >= (2, 5)
        is_vector = op.result is not None and op.result.dims == (1,) and not op.result.is_list
        widens = is_vector and not has_scalars and op.type.startswith(_ONCE_VECTORS)
        self.write(op, operation, seen, widens)

    def _pending(self, operation: Operation, seen: Seen) -> PendingOp:
        rule = find_rule(self.program.dialect, operation.type)
        assert rule is not None
        inputs, outputs = (
            {spelling(slot): held for slot, names in side.items() if (held := self._held(names))}
            for side in (operation.inputs, operation.outputs)
        )
        main = next((outputs[slot][0] for slot in ("out", "output", "y") if slot in outputs), None)
        main = main or next(iter(seen.results), "")
        seen.results = dict(sorted(seen.results.items(), key=lambda entry: entry[0] != main))
        blocks = []
        for block in operation.blocks:
            with self.d.inside(Block(dict(block.variables))) as written:
                self.translate_block(block)
            blocks.append(written)
        attrs = {spelling(name): value for name, value in operation.attrs.items()}
        if operation.type == "fake_channel_wise_quantize_abs_max":  # Here it changes the meaning.
            attrs.setdefault("istest", False)
        else:
            attrs.pop("istest", None)
        used = {slot for slot, names in outputs.items() if self.read.intersection(names)}
        ignored = set(map(spelling, rule.signature.ignores))
        return PendingOp(
            operation.type,
            inputs,
            outputs,
            attrs,
            seen.decisive | (inputs.keys() - ignored) | used,
            seen.results[main][0] if main in seen.results else None,
            operation.type,
            self.program.dialect,
            self.program.version or (RELEASE if self.program.op_versions else (1, 8, 0)),
            tuple(blocks),
        )

    def _held(self, names: tuple[str, ...]) -> list[str]:
        known = self.declared.variables
        return [n for n in names if n != "@EMPTY@" and (n in known or n in self.program.weights)]
