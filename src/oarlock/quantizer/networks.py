"""A float model of either format: its layers, and the files that it makes with some in int8."""

from __future__ import annotations

import io
from collections import Counter
from dataclasses import replace

from oarlock.core.types import Shape
from oarlock.errors import UnsupportedError
from oarlock.formats import AnyProgram
from oarlock.formats.onnx.graph import OnnxProgram
from oarlock.formats.program import Program
from oarlock.formats.read import read_files
from oarlock.formats.snapshot import restore
from oarlock.frontends.common.boundary import Lowered
from oarlock.frontends.programs import lower_program
from oarlock.passes import simplify
from oarlock.passes.constants import fold_constants
from oarlock.quantizer import in_graph, in_program
from oarlock.quantizer.layers import WeightedLayer, as_layer, obstacle
from oarlock.quantizer.weights import Plan
from oarlock.writers.pdmodel import finish
from oarlock.writers.pdmodel.encode import program_bytes, write_weights
from oarlock.writers.pdmodel.translate import translate


class Network:
    notices: tuple[str, ...] = ()

    def __init__(self, lowered: Lowered) -> None:
        self.lowered, self.graph = lowered, lowered.graph
        self.layers = [layer for node in self.graph.walk() if (layer := as_layer(node))]

    def obstacle(self, layer: WeightedLayer) -> str | None:
        """Why the layer cannot be quantized, if it cannot."""
        return obstacle(layer, self.graph)

    def write(self, plan: Plan) -> AnyProgram:
        """The model with these layers in int8, as it is read from its own bytes."""
        raise NotImplementedError


def open_network(program: AnyProgram, shapes: dict[str, Shape], as_onnx: bool) -> Network:
    if isinstance(program, Program) and not as_onnx:
        return _Paddle(program, shapes)
    return _Onnx(program, shapes)


def _read(name: str, program: bytes, params: bytes | None, source: AnyProgram) -> AnyProgram:
    files = {"name": name, "program": program, "params": params, "beside": source.side_files}
    return read_files(restore(files))


class _Paddle(Network):
    """Its ops stay whole, so its graph is only folded, and each layer keeps its op's name."""

    def __init__(self, source: Program, shapes: dict[str, Shape]) -> None:
        try:
            self._program, self.notices = translate(source, shapes)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}\nQuantize the model as ONNX instead.") from None
        self._shapes = shapes
        lowered = lower_program(self._program)
        fold_constants(lowered.graph)
        super().__init__(lowered)
        operations = self._program.block.operations
        self._writable = {
            op.describe() for op in operations if in_program.has_int8_form(op, self._program)
        }
        self._namesakes = Counter(op.describe() for op in operations)

    def obstacle(self, layer: WeightedLayer) -> str | None:
        if found := super().obstacle(layer):
            return found
        if layer.name not in self._writable:
            return "op has no int8 form"
        return "shares its result's name" if self._namesakes[layer.name] > 1 else None

    def write(self, plan: Plan) -> AnyProgram:
        program = in_program.with_int8(self._program, plan)
        finish.drop_unused(program)
        finish.declare(program, self._shapes)
        weights = io.BytesIO()
        write_weights(program, weights)
        return _read("inference.pdmodel", program_bytes(program), weights.getvalue(), program)


class _Onnx(Network):
    """It is written from its graph, with batch norms and scales folded into the layers."""

    def __init__(self, source: AnyProgram, shapes: dict[str, Shape]) -> None:
        lowered = lower_program(source, shapes)
        simplify(lowered.graph)
        super().__init__(replace(lowered, has_fixed_sizes=True))
        self._source = source

    def write(self, plan: Plan) -> AnyProgram:
        from oarlock.writers.onnx.convert import export_graph  # importing onnx is slow
        from oarlock.writers.onnx.files import check

        source, graph = self._source, in_graph.with_int8(self.graph, plan)
        dims = [port.variable.dims for port in source.outputs]
        exported = export_graph(graph, self.lowered.output_names, declared_dims=dims)
        for key, value in source.metadata.items() if isinstance(source, OnnxProgram) else ():
            exported.model.metadata_props.add(key=key, value=value)
        check(exported.model)
        self.notices = exported.notices
        return _read("model.onnx", exported.model.SerializeToString(), None, source)
