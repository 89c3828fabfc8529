"""Generates the functions that the header declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from oarlock.engines.native.codegen import atomics
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import ADDRESS, I8, I32, I64, VOID, element_of
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.library import handle as handles
from oarlock.engines.native.library import structures as at
from oarlock.engines.native.library.handle import OpenModel
from oarlock.engines.native.library.platforms import Platform, Variant
from oarlock.engines.native.library.processor import find_features
from oarlock.engines.native.library.segments import SegmentCode, SegmentMessages, element_count
from oarlock.engines.native.library.shapes import InputRanges
from oarlock.engines.native.library.structures import Status, Struct
from oarlock.engines.native.library.system import System, system_of
from oarlock.engines.native.library.tables import Tables
from oarlock.engines.native.runtime import dispatch, replay_code

_ANY_VARIANT = -1


class Interface:
    """Adds its messages to the tables. Names with the library's name in front are public."""

    def __init__(
        self,
        name: str,
        tables: Tables,
        variants: Sequence[Variant],
        inputs: Sequence[InputRanges],
        output_count: int,
        no_plan: str,
    ) -> None:
        self._name, self._tables, self._variant_count = name, tables, len(variants)
        self._input_count, self._output_count = len(inputs), output_count
        self._inputs = tables.inputs(inputs)
        self._least_needs = variants[-1].needs.value
        self._unsupported = tables.text(f"this processor or its system lacks {variants[-1].name}")
        self._messages = SegmentMessages(
            tables.text(no_plan), tables.text("cannot allocate {} bytes")
        )

    def functions(self, where: Platform) -> dict[str, Code]:
        register = element_of(self._tables.register_dtype)
        generators: dict[str, Callable[[System], None]] = {
            f"{self._name}_open": self._open,
            f"{self._name}_open_variant": self._open_variant,
            f"{self._name}_run": self._run,
            f"{self._name}_error": self._error,
            f"{self._name}_close": self._close,
            "execute": self._execute,
            "segment": lambda system: SegmentCode(system, self._messages, register).generate(),
            "features": find_features,
            "work": handles.work,
            "grow": handles.grow,
        }
        plain: dict[str, Callable[[Code], None]] = {
            "say": handles.say,
            "lead": dispatch.lead,
            "follow": dispatch.follow,
            "replay": partial(replay_code.replay, word=register),
        }
        functions = {name: Code(where.baseline) for name in (*generators, *plain)}
        for name, generate in generators.items():
            generate(system_of(functions[name], where))
        for name, write in plain.items():
            write(functions[name])
        return functions

    def _open(self, system: System) -> None:
        threads, function = system.code.parameter(I32), f"{self._name}_open_variant"
        system.code.returns(system.invoke(function, ADDRESS, threads, f"i32 {_ANY_VARIANT}"))

    def _open_variant(self, system: System) -> None:
        code = system.code
        threads, asked = code.parameter(I32).to(I64), code.parameter(I32).to(I64)
        features, chosen = system.invoke("features", I64), code.number(0)
        for number in reversed(range(self._variant_count)):
            variant = Struct(code, at.VARIANT, at.in_data(code, self._tables.variants)).nth(number)
            is_asked = asked.equals(number) | asked.equals(_ANY_VARIANT)
            can_run = (variant["needs"] & ~features).equals(0)
            chosen = (is_asked & can_run).select(variant.start.address.to(I64), chosen)
        null = code.number(0).to(ADDRESS)
        code.return_if(chosen.equals(0) | (threads < 0), null)
        address = system.zeroed(Struct(code, at.VARIANT, chosen)["handle_words"] * 8)
        code.return_if(address.equals(0), null)
        handle, processors = OpenModel(system, address), system.processors().at_least(1)
        handle["variant"] = chosen
        # Threads beyond the processors could only wait for each other.
        handle["threads"] = threads.equals(0).select(processors, threads.at_most(processors))
        has_team = handle.start_workers()
        with code.when(~has_team):
            system.invoke(f"{self._name}_close", VOID, handle.start.address)
        code.returns(has_team.select(handle.start.address, null))

    def _close(self, system: System) -> None:
        address = system.code.parameter(ADDRESS)
        with system.code.when(~_is_null(address)):
            OpenModel(system, address).close()

    def _error(self, system: System) -> None:
        code, address = system.code, system.code.parameter(ADDRESS)
        code.return_if(~_is_null(address), OpenModel(system, address).at("message").address)
        lacks = (~system.invoke("features", I64) & self._least_needs).differs(0)
        other = self._tables.text(
            "there is no model: the pointer is null, or opening failed for a negative number of "
            "threads, a variant that cannot run here, or lack of memory"
        )
        message = lacks.select(code.number(self._unsupported), other)
        code.returns(at.in_data(code, message).address)

    def _run(self, system: System) -> None:
        code = system.code
        address, inputs, outputs = (code.parameter(ADDRESS) for _ in range(3))
        code.return_if(_is_null(address), code.number(Status.BAD_POINTER.value).to(I32))
        running = OpenModel(system, address).at("is_running")
        was_running = atomics.update(running, "xchg", code.number(1))
        code.return_if(was_running.differs(0), code.number(Status.BUSY.value).to(I32))
        status = system.invoke("execute", I64, address, inputs, outputs)
        atomics.write(running, code.number(0))
        code.returns(status.to(I32))

    def _execute(self, system: System) -> None:
        code = system.code
        handle = OpenModel(system, code.parameter(ADDRESS))
        inputs, outputs = (Struct(code, at.TENSOR, code.parameter(ADDRESS)) for _ in range(2))
        handle["message"], variant = 0, handle.variant
        is_missing = _is_null(outputs.start.address)
        if self._input_count:
            is_missing |= _is_null(inputs.start.address)
        message = self._tables.text("the array of inputs or of outputs is a null pointer")
        handle.fail_if(is_missing, Status.BAD_POINTER, message)
        declared = Struct(code, at.INPUT, at.in_data(code, self._inputs))
        for number in code.range(0, self._input_count):
            _copy_tensor(inputs.nth(number), handle.tensor(number))
            _check_input(handle, handle.tensor(number), declared.nth(number))
        place = [code.number(0)]
        with code.repeat(place, variant["stage_count"] > 0) as again:
            place[0] += self._stage(handle, variant.first("stages", at.STAGE).nth(place[0])) + 1
            again.append(place[0] < variant["stage_count"])
        for number in code.range(0, self._output_count):
            value = (variant.array("outputs", I64) + number).get()
            _copy_tensor(handle.tensor(value), outputs.nth(number))
        code.returns(code.number(Status.OK.value))

    def _stage(self, handle: OpenModel, stage: Struct) -> Term:
        """Returns the number of stages to skip."""
        code, skipped = handle.code, [stage["skipped"]]
        with code.when(stage["segment"].differs(0)):
            segment = stage.array("segment", I64).address
            status = handle.system.invoke("segment", I64, handle.start.address, segment)
            code.return_if(status.differs(0), status)
        source = handle.tensor(stage["source"])
        with code.when(stage["target"] >= 0):
            _copy_tensor(source, handle.tensor(stage["target"]))
        with code.when((stage["target"] < 0) & (stage["source"] >= 0), skipped):
            count, message = element_count(source), "a condition has one element, got {}"
            handle.fail_if(count.differs(1), Status.BAD_SHAPE, self._tables.text(message), count)
            skipped[0] = Pointer(code, source["data"], I8).get().equals(0).select(skipped[0], 0)
        return skipped[0]


def _is_null(address: Term) -> Term:
    return address.to(I64).equals(0)


def _copy_tensor(source: Struct, target: Struct) -> None:
    target.start.set(source.start.get(at.TENSOR.words))


def _check_input(handle: OpenModel, tensor: Struct, declared: Struct) -> None:
    code, rank, data = handle.code, tensor["rank"], tensor["data"]
    handle.fail_if(rank.differs(declared["rank"]), Status.BAD_SHAPE, declared["wrong_rank"], rank)
    for axis, allowed in declared.each("axes", at.AXIS, rank):
        size = (tensor.at("dims") + axis).get()
        is_outside = (size < allowed["lowest"]) | (size > allowed["highest"])
        handle.fail_if(is_outside, Status.BAD_SHAPE, allowed["message"], size)
    is_filled = element_count(tensor) > 0
    handle.fail_if(is_filled & data.equals(0), Status.BAD_POINTER, declared["is_null"])
    for number in code.range(0, handle.variant["value_count"]):
        block = handle.value(number).inner("block", at.BLOCK)
        is_inside = is_filled & (data - block["start"]).within(block["nbytes"])
        handle.fail_if(is_inside, Status.BAD_POINTER, declared["is_output"])
