"""Lowers a loop that assigns variables to a `Loop` that carries them.

The body is first lowered as if nothing changed between iterations. Each variable that proves this
wrong is carried, with the narrowest type that covers what was seen, and the body is lowered again
until nothing widens. So a loop keeps every size that is invariant, and carries nothing else.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from oarlock.core.builder import Builder
from oarlock.core.graph import Graph, Value
from oarlock.core.ops.control import Loop
from oarlock.core.types import TensorType
from oarlock.errors import UnsupportedError
from oarlock.formats.program import Block
from oarlock.frontends.common.lod_value import LodValue
from oarlock.frontends.common.placeholders import placeholder
from oarlock.frontends.paddle.regions.branch import as_condition, branch
from oarlock.frontends.paddle.regions.forms import (
    assemble,
    conform,
    cover,
    defined,
    kinds_differ,
    leaves,
    ranks_differ,
    same_form,
)
from oarlock.frontends.paddle.scope import Scope, State

# One iteration, in the scope given: whether another follows, and the variables that it assigned.
Iteration = Callable[[Scope], tuple[Value, State]]


def repeat(
    g: Builder, scope: Scope, body: Block, condition: Value, arguments: State, iterate: Iteration
) -> State:
    """The variables after the loop: its own `arguments`, and those of `scope` that it assigns."""
    return _Loop(g, scope, id(body), as_condition(g, condition), arguments, iterate).lower()


@dataclass(frozen=True)
class _Loop:
    g: Builder
    scope: Scope
    key: int
    condition: Value
    arguments: State
    iterate: Iteration
    peels_left: int = 2

    def initial(self, name: str) -> LodValue | None:
        return self.arguments[name] if name in self.arguments else self.scope.variable(name)

    def enter(self, state: State) -> Scope:
        entry = self.scope.child(Block())
        entry.bindings.update(self.arguments | state)
        return entry

    def lower(self) -> State:
        if self.condition.constant is not None and not self.condition.constant:
            return self.arguments
        forms = self.earlier_forms()
        while True:
            entry = self.enter(forms)
            with self.g.region() as body:
                proceed, assigned = self.iterate(entry)
                proceed = as_condition(self.g, proceed)
            live = [name for name in assigned if name in entry.reads or name in forms]
            wider: State = {}
            for name in live:
                before, after = entry.variable(name), assigned[name]
                if before == after:
                    continue
                before, after = defined(before), defined(after)
                if self.peels_left and (kinds_differ(before, after) or ranks_differ(before, after)):
                    return self.peel()
                if kinds_differ(before, after):
                    raise UnsupportedError(f"{name} changes its dtype between iterations")
                form = cover(before, after)
                if name not in forms or not same_form(form, forms[name]):
                    wider[name] = form
            if not wider:
                break
            forms |= wider
        self.scope.shared.carried[self.key] = forms
        only_written = {name: assigned[name] for name in assigned.keys() - live}
        following = {name: assigned.get(name, form) for name, form in forms.items()}
        return self.emit(body, proceed, forms, following, dict(sorted(only_written.items())))

    def earlier_forms(self) -> State:
        """The forms from an outer loop's previous pass, so that nesting adds no passes."""
        forms: State = {}
        for name, form in self.scope.shared.carried.get(self.key, {}).items():
            first = defined(self.initial(name))
            if not (kinds_differ(first, form) or ranks_differ(first, form)):
                forms[name] = cover(first, form)
        return forms

    def peel(self) -> State:
        """Run one iteration ahead of the loop, since it changes a variable's rank or dtype."""

        def run() -> State:
            proceed, assigned = self.iterate(self.enter({}))
            return replace(
                self,
                condition=as_condition(self.g, proceed),
                arguments=self.arguments | assigned,
                peels_left=self.peels_left - 1,
            ).lower()

        return branch(self.g, self.condition, run, lambda: self.arguments, self.initial)

    def emit(
        self, body: Graph, proceed: Value, forms: State, following: State, only_written: State
    ) -> State:
        g, first = self.g, [self.condition]
        body.outputs = [proceed]
        for name, form in forms.items():
            first += conform(g, defined(self.initial(name)), form)
            body.inputs += leaves(form)
            with g.region() as extra:
                body.outputs += conform(g, defined(following[name]), form)
            body.nodes += extra.nodes
            if form is not None:
                form.value.name = name
        # A value that the body only writes is carried just to get it out, and once at most.
        inner = {*body.inputs, *(x for node in body.nodes for x in node.outputs)}
        wanted = (x for tensor in only_written.values() for x in leaves(tensor))
        for x in dict.fromkeys(x for x in wanted if x in inner and x not in body.outputs[1:]):
            first.append(placeholder(g, x.type))
            body.inputs.append(Value(TensorType(x.dtype, x.type.dims, is_list=x.type.is_list)))
            body.outputs.append(x)
        results = g.emit_regions(Loop(), first, [body], [x.type for x in body.inputs])

        remaining = iter(results)
        carried = {name: assemble(form, remaining) for name, form in forms.items()}
        final = {x: result for x, result in zip(body.outputs[1:], results) if x in inner}
        last = {
            name: assemble(tensor, (final.get(x, x) for x in leaves(tensor)))
            for name, tensor in only_written.items()
        }
        return (
            self.arguments | carried | branch(g, self.condition, lambda: last, dict, self.initial)
        )
