"""An open model in generated code: its memory, its message and its worker threads."""

from __future__ import annotations

from oarlock.engines.native.base import slots
from oarlock.engines.native.base.memory import ALIGNMENT, HUGE_PAGE
from oarlock.engines.native.codegen import atomics
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import ADDRESS, BIT, I8, I64, VOID, unsigned
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.library import structures as at
from oarlock.engines.native.library.structures import Status, Struct
from oarlock.engines.native.library.system import System

_LONGEST_NUMBER = 21  # characters
_WORD_BYTES = 8


class OpenModel(Struct):
    def __init__(self, system: System, address: Term) -> None:
        super().__init__(system.code, at.HANDLE, address)
        self.system, self.code = system, system.code

    @property
    def variant(self) -> Struct:
        return Struct(self.code, at.VARIANT, self["variant"])

    @property
    def team(self) -> Pointer:
        return Pointer(self.code, self["team"], I64)

    def value(self, number: Index) -> Struct:
        return self.inner("values", at.VALUE).nth(number)

    def tensor(self, number: Index) -> Struct:
        return self.value(number).inner("tensor", at.TENSOR)

    def fail_if(
        self, failed: Term, status: Status, message: Index, first: Index = 0, second: Index = 0
    ) -> None:
        """Returns the status from the function, with the message at that offset in the data."""
        code = self.code
        with code.when(failed):
            text, numbers = at.in_data(code, message), map(code.number, (first, second))
            self.system.invoke("say", VOID, self.at("message").address, text.address, *numbers)
        code.return_if(failed, code.number(status.value))

    def reserve(self, block: Struct, nbytes: Term, message: int) -> Term:
        """The address of that many bytes in the block, or else the function fails."""
        has_room = self.system.invoke("grow", BIT, block.start.address, nbytes)
        self.fail_if(~has_room, Status.NO_MEMORY, message, nbytes)
        return block["start"]

    def start_workers(self) -> Term:
        """Returns whether there was memory. The others take the tasks of one that cannot start."""
        code, system, threads = self.code, self.system, self["threads"]
        system.make_locks(self.at("mutex"), self.at("condition"))
        team_words = threads * slots.LINE + slots.QUEUES
        self["team"] = system.zeroed((team_words + threads * at.WORKER.words) * _WORD_BYTES)
        has_team = self["team"].differs(0)
        with code.when(has_team):
            self["workers"] = (self.team + team_words).address
            (self.team + slots.MEMBERS).set(threads)
            (self.team + slots.YIELD).set(system.yielder().to(I64))
            for member in code.range(1, threads):
                worker = Struct(code, at.WORKER, self["workers"]).nth(member)
                worker["handle"], worker["member"] = self.start.address, member
                worker["thread"] = system.start_thread("work", worker.start)
        return has_team

    def wake_workers(self, is_closing: bool = False) -> None:
        self.system.lock(self.at("mutex"))
        self["generation"] += 1
        self["is_closing"] = int(is_closing)
        self.system.wake_all(self.at("condition"))
        self.system.unlock(self.at("mutex"))

    def close(self) -> None:
        code, system = self.code, self.system
        self.wake_workers(is_closing=True)
        for member in code.range(1, self["team"].differs(0).select(self["threads"], 0)):
            thread = Struct(code, at.WORKER, self["workers"]).nth(member)["thread"]
            with code.when(thread.differs(0)):
                system.join(thread)
        system.destroy_locks(self.at("mutex"), self.at("condition"))
        for number in code.range(0, self.variant["value_count"]):
            system.free(self.value(number).inner("block", at.BLOCK)["allocation"])
        system.free(self.inner("arena", at.BLOCK)["allocation"])
        system.free(self["team"])
        system.free(self.start.address)

    def set_busy(self, is_busy: bool) -> None:
        """Workers spin while it is, and go to sleep a moment after."""
        atomics.write(self.team + slots.BUSY, self.code.number(int(is_busy)))


def work(system: System) -> None:
    """A worker thread: it follows the leader through each run, and sleeps between them."""
    code = system.code
    worker = Struct(code, at.WORKER, code.parameter(ADDRESS))
    handle = OpenModel(system, worker["handle"])
    mutex, seen = handle.at("mutex"), [code.number(0)]
    with code.repeat(seen) as again:
        system.lock(mutex)
        with code.repeat([], handle["generation"].equals(seen[0])) as still:
            system.wait(handle.at("condition"), mutex)
            still.append(handle["generation"].equals(seen[0]))
        seen[0], goes_on = handle["generation"], handle["is_closing"].equals(0)
        system.unlock(mutex)
        with code.when(goes_on):
            system.invoke("follow", VOID, handle.team.address, worker["member"])
        again.append(goes_on)
    code.returns(code.number(0))


def grow(system: System) -> None:
    """Takes a block and a number of bytes. Returns whether it holds them now. Contents are lost."""
    code = system.code
    block, nbytes = Struct(code, at.BLOCK, code.parameter(ADDRESS)), code.parameter(I64)
    with code.when(nbytes >= block["nbytes"]):
        system.free(block["allocation"])
        # With room to spare, sizes that creep up allocate seldom. Kernels may read a vector beyond.
        roomy = nbytes + (nbytes >> 2) + ALIGNMENT
        alignment = (roomy >= HUGE_PAGE).select(code.number(HUGE_PAGE), ALIGNMENT)
        allocation = block["allocation"] = system.zeroed(roomy + 2 * alignment)
        block["start"] = (allocation + (alignment - 1)) & -alignment
        block["nbytes"] = allocation.differs(0).select(roomy - (ALIGNMENT - 1), 0)
        with code.when(allocation.differs(0) & (roomy >= HUGE_PAGE)):
            system.prefer_huge_pages(block["start"], roomy)
    code.returns(block["nbytes"] > nbytes)


def say(code: Code) -> None:
    """Takes a handle's buffer, a message and two numbers. Not every libc exports `snprintf`."""
    buffer, text = code.pointer_parameter(I8), code.pointer_parameter(I8)
    first, second = code.parameter(I64), code.parameter(I64)
    state = [code.number(0), code.number(0)]
    with code.repeat(state, text.get().differs(0)) as again:
        read, written = state[0], [state[1]]
        character = (text + read).get()
        is_first, is_second = (
            character.equals(ord(x)) for x in (at.FIRST_NUMBER, at.SECOND_NUMBER)
        )
        (buffer + written[0]).set(character)
        with code.when(is_first | is_second, written):
            written[0] += (
                _write_number(code, buffer + written[0], is_first.select(first, second)) - 1
            )
        state[:] = read + 1, written[0] + 1
        has_room = state[1] < at.MESSAGE_BYTES - _LONGEST_NUMBER
        again.append((text + state[0]).get().differs(0) & has_room)
    (buffer + state[1]).set(code.number(0).to(I8))


def _write_number(code: Code, buffer: Pointer, number: Term) -> Term:
    """Returns how many characters it took."""
    size, sign = number.at_least(-number).to(unsigned(64)), (number < 0).to(I64)
    buffer.set(code.number(ord("-")).to(I8))
    counting = [size, sign]
    with code.repeat(counting) as again:
        counting[:] = counting[0] // 10, counting[1] + 1
        again.append(counting[0].differs(0))
    rest = [size]
    for done in code.range(0, counting[1] - sign, carry=rest):
        (buffer + (counting[1] - 1 - done)).set((rest[0] % 10 + ord("0")).to(I8))
        rest[0] //= 10
    return counting[1]
