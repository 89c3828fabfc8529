"""The passes that translate any Paddle program to Paddle 2.6's, in order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from oarlock.core.types import Shape
from oarlock.errors import InputError
from oarlock.formats.program import Port, Program
from oarlock.frontends.paddle.driver import survey
from oarlock.writers.pdmodel import finish
from oarlock.writers.pdmodel.definitions import RELEASE, definitions
from oarlock.writers.pdmodel.draft import Draft
from oarlock.writers.pdmodel.from_legacy import FromLegacy
from oarlock.writers.pdmodel.from_pir import FromPir
from oarlock.writers.pdmodel.workarounds.driver import work_around


def translate(source: Program, shapes: Mapping[str, Shape]) -> tuple[Program, tuple[str, ...]]:
    """The program, declared for inputs of `shapes`; and notes on where it may compute otherwise.

    No size is built into it, since Paddle does not hold its users to the declared ones.
    """
    ranks = {name: (None,) * len(dims) for name, dims in shapes.items()}
    plain, found = survey(source, ranks)
    translator = (FromPir if source.dialect == "pir" else FromLegacy)(plain, found)
    translator.translate()
    d = translator.d
    values = [translator.names(port.variable.name)[0] for port in source.outputs]
    if source.dialect == "lite":
        finish.separate_reused_names(d, set(values))
        _forget_dims(d)
    inputs = [
        replace(port, variable=replace(port.variable, name=port.name)) for port in source.inputs
    ]
    d.root.variables.update((port.name, port.variable) for port in inputs)
    outputs = _name_outputs(d, [port.name for port in inputs], source.outputs, values)
    versions = {name: defined.version for name, defined in definitions().items() if defined.version}
    program = Program("pdmodel", "legacy", RELEASE, d.root, inputs, outputs, d.weights, versions)
    program.side_files = source.side_files
    finish.tidy(program)
    finish.declare(program, shapes)
    notes = work_around(program, shapes)
    return program, (*d.notices, *notes)


def _forget_dims(d: Draft) -> None:
    for block in d.root.nested():
        block.variables = {name: replace(v, dims=None) for name, v in block.variables.items()}


def _name_outputs(d: Draft, inputs: list[str], ports: list[Port], values: list[str]) -> list[Port]:
    """Renames the outputs' variables, since a legacy output has its variable's name."""
    wanted = [port.name for port in ports]
    names: dict[str, str] = {}
    for name, value in zip(wanted, values):
        if name != value and name in inputs:
            raise InputError(f"in a .pdmodel file, {name!r} cannot name an input and an output")
        if value not in names and value not in inputs and value not in d.weights:
            names[value] = name
    holders = {name for block in d.root.nested() for name in block.variables} | d.weights.keys()
    for name in holders.intersection(wanted) - names.keys() - set(inputs):
        names[name] = d.new_name(name)
    d.weights = {names.get(name, name): array for name, array in d.weights.items()}
    for block in d.root.nested():
        renamed = (replace(v, name=names.get(name, name)) for name, v in block.variables.items())
        block.variables = {variable.name: variable for variable in renamed}
        for operation in block.operations:
            finish.rename(operation, names, names)
    for port, value in zip(ports, values):
        if port.name not in d.root.variables:
            d.root.variables[port.name] = replace(port.variable, name=port.name, persistable=False)
            d.copy(names.get(value, value), port.name)
    return [Port(name, d.root.variables[name]) for name in wanted]
