"""Generates the code that runs one segment: what `PlanCache` and `SegmentRunner` do in Python."""

from __future__ import annotations

from typing import NamedTuple

from oarlock.engines.native.base import slots
from oarlock.engines.native.codegen.elements import ADDRESS, I8, I32, I64, VOID, Element
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Term
from oarlock.engines.native.library import structures as at
from oarlock.engines.native.library.handle import OpenModel
from oarlock.engines.native.library.structures import Status, Struct
from oarlock.engines.native.library.system import System, symbol
from oarlock.engines.native.runtime.template import ARENA_BYTES, FIRST_WORD, THREAD_BYTES, THREADS

_WORST = 1 << 62


class SegmentMessages(NamedTuple):
    """Offsets in the library's data."""

    no_plan: int
    no_memory: int


class SegmentCode:
    """The function takes a handle and a segment, and returns a status.

    A key is each operand's form, then the inputs of a trace. If it is that of the last run, the
    plan is still there.
    """

    def __init__(self, system: System, messages: SegmentMessages, register: Element) -> None:
        self._code = code = system.code
        self._system, self._messages, self._register = system, messages, register
        self._handle = handle = OpenModel(system, code.parameter(ADDRESS))
        self._segment = segment = Struct(code, at.SEGMENT, code.parameter(ADDRESS))
        self._key, self._registers, self._bases = (
            handle.start + handle.variant[name] for name in ("key", "registers", "bases")
        )
        self._chosen = handle.start + segment["state"]
        self._last_key = self._chosen + 1
        self._numbers = self._last_key + segment["key_words"]
        self._form_words = segment["operand_count"] * at.FORM_WORDS

    def generate(self) -> None:
        code = self._code
        length = self._write_key()
        is_same = self._chosen.get().differs(0) & self._are_equal(self._key, self._last_key, length)
        with code.when(~is_same):
            self._plan(length - self._form_words)
            self._copy(self._key, self._last_key, length)
        template = Struct(code, at.TEMPLATE, self._chosen.get())
        self._set_bases(template)
        with code.when(template["word_count"] > 0):
            self._dispatch(template)
        code.returns(code.number(Status.OK.value))

    def _write_key(self) -> Term:
        """Returns its length."""
        code, segment, end = self._code, self._segment, [self._form_words]
        operands = segment.first("operands", at.OPERAND)
        for index in code.range(0, segment["operand_count"], carry=end):
            operand = operands.nth(index)
            tensor, itemsize = self._handle.tensor(operand["value"]), operand["known_itemsize"]
            form, rank, is_known = self._key + index * at.FORM_WORDS, tensor["rank"], itemsize > 0
            form.set(rank)
            for axis in code.range(0, at.MOST_AXES):
                size = (tensor.at("dims") + axis).get()
                (form + 1 + axis).set((is_known & (axis < rank)).select(size, 0))
            count = is_known.select(element_count(tensor), rank)
            self._no_plan_if(end[0] + count >= segment["key_words"])
            source = is_known.select(tensor["data"], tensor.at("dims").address.to(I64))
            with code.when(itemsize.equals(4)):
                self._copy(Pointer(code, source, I32), self._key + end[0], count)
            with code.when(itemsize.differs(4)):
                self._copy(Pointer(code, source, I64), self._key + end[0], count)
            end[0] += count
        (self._key + end[0]).set(self._handle["threads"])
        return end[0] + 1

    def _plan(self, input_count: Term) -> None:
        """Fills the numbers from the template that misses the fewest soft guards."""
        code, segment = self._code, self._segment
        self._chosen.set(code.number(0))
        templates = segment.first("templates", at.TEMPLATE)
        best = [code.number(_WORST), code.number(0)]
        for index in code.range(0, segment["template_count"], carry=best):
            template = templates.nth(index)
            is_alike = self._are_equal(self._key, template.array("forms", I64), self._form_words)
            with code.when(is_alike & (best[0] > 0), best):
                misses = self._replay(template, input_count)
                is_better = misses.within(best[0])
                best[:] = is_better.select(misses, best[0]), is_better.select(index, best[1])
        self._no_plan_if(best[0].equals(_WORST))
        template = templates.nth(best[1])
        self._replay(template, input_count)
        wanted, links = template.array("wanted", self._register), template.array("links", I32)
        for place in code.range(0, template["wanted_count"]):
            (self._numbers + place).set((self._registers + (wanted + place).get().to(I64)).get())
        kernels = Pointer(code, symbol(code, at.KERNELS), I64)
        for index in code.range(0, template["link_count"]):
            place, target = ((links + index * 2 + n).get().to(I64) for n in range(2))
            kernel = (kernels + (~target).at_least(0)).get()
            address = (target < 0).select(kernel, at.in_data(code, target).address.to(I64))
            (self._numbers + place).set((self._numbers + place).get() + address)
        self._chosen.set(template.start.address.to(I64))

    def _replay(self, template: Struct, input_count: Term) -> Term:
        registers, constants = self._registers, template["constant_count"]
        self._copy(self._key + self._form_words, registers, input_count)
        self._copy(template.array("constants", I64), registers + input_count, constants)
        instructions = template.array("instructions", I8).address, template["instruction_count"]
        first_result = input_count + constants
        return self._system.invoke("replay", I64, *instructions, registers.address, first_result)

    def _set_bases(self, template: Struct) -> None:
        """Allocates the results and the arena."""
        code, handle, segment, bases = self._code, self._handle, self._segment, self._bases
        for slot in code.range(0, slots.FIRST_EXTERNAL):
            (bases + slot).set(code.number(0))
        for index, operand in segment.each("operands", at.OPERAND, segment["operand_count"]):
            (bases + slots.FIRST_EXTERNAL + index).set(handle.tensor(operand["value"])["data"])
        free_slot = [segment["operand_count"] + slots.FIRST_EXTERNAL]
        for index in code.range(0, segment["result_count"], carry=free_slot):
            result = template.first("results", at.RESULT).nth(index)
            (bases + free_slot[0]).set(self._allocate(segment["first_result"] + index, result))
            free_slot[0] += result["elements"].equals(0).to(I64)
        arena_bytes, thread_bytes, threads = (
            (self._numbers + place).get() for place in (ARENA_BYTES, THREAD_BYTES, THREADS)
        )
        arena, nbytes = handle.inner("arena", at.BLOCK), arena_bytes + threads * thread_bytes
        start = handle.reserve(arena, nbytes, self._messages.no_memory)
        (bases + slots.ARENA).set(start)
        (bases + slots.SCRATCH).set(start + arena_bytes)

    def _allocate(self, number: Term, result: Struct) -> Term:
        code, handle = self._code, self._handle
        tensor, block = handle.tensor(number), handle.value(number).inner("block", at.BLOCK)
        tensor["rank"] = result["rank"]
        for axis in code.range(result["rank"], at.MOST_AXES):
            (tensor.at("dims") + axis).set(code.number(0))
        self._copy(self._numbers + result["dims"], tensor.at("dims"), result["rank"])
        count, itemsize = element_count(tensor), result["itemsize"]
        data = tensor["data"] = handle.reserve(block, count * itemsize, self._messages.no_memory)
        for element in (I32, I64):
            with code.when(result["elements"].differs(0) & itemsize.equals(element.bits // 8)):
                self._copy(self._numbers + result["elements"], Pointer(code, data, element), count)
        return data

    def _dispatch(self, template: Struct) -> None:
        code, handle, bases = self._code, self._handle, self._bases
        is_shared = (self._numbers + THREADS).get() > 1
        with code.when(is_shared):
            (handle.team + slots.SCRATCH_BYTES).set((self._numbers + THREAD_BYTES).get())
            handle.set_busy(True)
            handle.wake_workers()
        words, team = self._numbers + FIRST_WORD, is_shared.select(handle["team"], 0).to(ADDRESS)
        self._system.invoke(
            "lead", VOID, words.address, bases.address, team, template["word_count"]
        )
        handle.set_busy(False)
        fault, value, limit = (
            (bases + slot).get() for slot in (slots.FAULT, slots.FAULT_VALUE, slots.FAULT_LIMIT)
        )
        with code.when(fault > 0):
            message = (template.array("faults", I64) + (fault - 1)).get()
            handle.fail_if(fault > 0, Status.BAD_DATA, message, value, limit)

    def _no_plan_if(self, failed: Term) -> None:
        self._handle.fail_if(failed, Status.BAD_SHAPE, self._messages.no_plan)

    def _copy(self, source: Pointer, target: Pointer, count: Term) -> None:
        for place in self._code.range(0, count):
            (target + place).set((source + place).get().to(target.element))

    def _are_equal(self, a: Pointer, b: Pointer, count: Term) -> Term:
        differences = [self._code.number(0)]
        for place in self._code.range(0, count, carry=differences):
            differences[0] |= (a + place).get() ^ (b + place).get()
        return differences[0].equals(0)


def element_count(tensor: Struct) -> Term:
    """The number of its elements."""
    dims = tensor.at("dims")
    total = [dims.flow.number(1)]
    for axis in dims.flow.range(0, tensor["rank"], carry=total):
        total[0] *= (dims + axis).get()
    return total[0]
