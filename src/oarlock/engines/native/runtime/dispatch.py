"""The dispatcher: generated code that executes a plan's steps, with work stealing.

Each thread has a queue of tasks, packed in one word as (end << 32 | next). It takes from the front
of its own, which keeps a tensor's part in one core's cache, and then steals from the back of the
others'.

The calling thread is the leader, and checks the PAUSE flag after each of its tasks. If that is set,
it puts the waiting tasks aside, lets the running ones finish and returns. The next call resumes
from there.
"""

from __future__ import annotations

from oarlock.engines.native.base.slots import (
    BASES,
    BUSY,
    DONE,
    LINE,
    MEMBERS,
    NEXT_WORD,
    PAUSE,
    QUEUES,
    SCRATCH,
    SCRATCH_BYTES,
    STEP,
    TASKS_DONE,
    YIELD,
)
from oarlock.engines.native.codegen import atomics
from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import ADDRESS, I64
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Index, Term
from oarlock.engines.native.schedule.words import LaunchHeader, StepHeader

_SET_ASIDE = 1  # the word after a queue holds it during a pause

_IDLE_SPINS = 20_000  # a few tenths of a millisecond
_SPINS_BETWEEN_YIELDS = 2048


def _header(start: Pointer, kind: type[StepHeader | LaunchHeader]) -> dict[str, Term]:
    return {name: (start + place).get() for place, name in enumerate(kind._fields)}


def _queue(team: Pointer, member: Term) -> Pointer:
    return team + QUEUES + member * LINE


def _waiting(queue: Term) -> Term:
    """The number of tasks in a queue."""
    return (queue >> 32) - (queue & 0xFFFFFFFF)


def _spin(code: Code, team: Pointer, spins: Term) -> None:
    """One iteration of a spin wait.

    It yields now and then: the awaited thread may need this core.
    """
    if code.isa.is_x86:
        code.call("llvm.x86.sse2.pause")
    elif code.isa.triple.startswith(("aarch64", "arm64")):
        code.call("llvm.aarch64.isb", "i32 15")
    with code.when(((spins + 1) % _SPINS_BETWEEN_YIELDS).equals(0)):
        code.call_address((team + YIELD).get())


def _run_task(
    code: Code, step: Pointer, bases: Pointer, scratch_offset: Index, task: Term, follows: Term
) -> None:
    scratch = ((bases + SCRATCH).get() + scratch_offset).to(ADDRESS)
    header = _header(step, StepHeader)
    first, beyond = (n * header["pieces"] // header["tasks"] for n in (task, task + 1))
    position = [code.number(len(StepHeader._fields))]
    with code.repeat(position) as again:
        start = step + position[0]
        launch = _header(start, LaunchHeader)
        lead = follows.select(launch["lag"], launch["lead"])
        begin = (first * launch["chunk"] + lead).at_least(0)
        end = (beyond * launch["chunk"] + launch["lag"]).at_most(launch["units"])
        with code.when(begin < end):
            words = (start + len(LaunchHeader._fields)).address
            code.call_address(launch["kernel"], words, bases.address, scratch, first, begin, end)
        position[0] += launch["length"]
        again.append(position[0] < header["length"])


def _drain(code: Code, team: Pointer, member: Term, pause: Pointer | None = None) -> None:
    """Run tasks until no queue has any. A step cannot end while one of its tasks is unreported."""

    def goes_on(queue: Term) -> Term:
        has_tasks = _waiting(queue) > 0
        return has_tasks if pause is None else has_tasks & atomics.read(pause).equals(0)

    members = (team + MEMBERS).get()
    finished = [code.number(0)]
    for distance in code.range(0, members, carry=finished):
        queue, is_own = _queue(team, (member + distance) % members), distance.equals(0)
        state = [atomics.read(queue), finished[0], code.number(-1)]
        with code.repeat(state, goes_on(state[0])) as again:
            seen, count, following = state
            won = atomics.replace(queue, seen, is_own.select(seen + 1, seen - (1 << 32)))
            task = is_own.select(seen & 0xFFFFFFFF, (seen >> 32) - 1)
            with code.when(won):
                step, bases = (Pointer(code, (team + word).get(), I64) for word in (STEP, BASES))
                scratch_offset = member * (team + SCRATCH_BYTES).get()
                _run_task(code, step, bases, scratch_offset, task, task.equals(following))
            state[:] = atomics.read(queue), count + won.to(I64), won.select(task + 1, following)
            again.append(goes_on(state[0]))
        finished[0] = state[1]
    with code.when(finished[0] > 0):
        atomics.update(team + DONE, "add", finished[0])


def _alone(code: Code, step: Pointer, bases: Pointer, tasks: Term, done: Term) -> Term:
    """Run a step on this thread only. Takes and returns the number of tasks that are done."""
    task = [done]
    with code.repeat(task) as again:
        _run_task(code, step, bases, 0, task[0], task[0] > 0)
        task[0] += 1
        again.append((task[0] < tasks) & atomics.read(bases + PAUSE).equals(0))
    return task[0]


def _shared(
    code: Code, team: Pointer, step: Pointer, bases: Pointer, tasks: Term, done: Term
) -> Term:
    """Run a step on the team. Takes and returns the number of tasks that are done."""
    members = (team + MEMBERS).get()
    (team + STEP).set(step.address.to(I64))
    (team + BASES).set(bases.address.to(I64))
    atomics.write(team + DONE, done)
    for member in code.range(0, members):
        first, end = ((tasks * n).ceil_div(members) for n in (member, member + 1))
        queue = _queue(team, member)
        atomics.write(queue, done.equals(0).select((end << 32) | first, (queue + _SET_ASIDE).get()))
    _drain(code, team, code.number(0), bases + PAUSE)

    expected = [tasks]
    with code.when(atomics.read(bases + PAUSE).differs(0), expected):
        for member in code.range(0, members, carry=expected):
            queue = _queue(team, member)
            left = atomics.update(queue, "xchg", code.number(0))
            (queue + _SET_ASIDE).set(left)
            expected[0] -= _waiting(left)
    spins = [code.number(0)]
    with code.repeat(spins, atomics.read(team + DONE) < expected[0]) as again:
        _spin(code, team, spins[0])
        spins[0] += 1
        again.append(atomics.read(team + DONE) < expected[0])
    return expected[0]


def lead(code: Code) -> None:
    steps, bases, team = (code.pointer_parameter(I64) for _ in range(3))
    stop = code.parameter(I64)
    has_team = team.address.to(I64).differs(0)
    with code.repeat([]) as again:
        position = (bases + NEXT_WORD).get()
        step = steps + position
        header = _header(step, StepHeader)
        tasks, done = header["tasks"], [(bases + TASKS_DONE).get()]
        is_shared = has_team & (tasks > 1)
        with code.when(~is_shared, done):
            done[0] = _alone(code, step, bases, tasks, done[0])
        with code.when(is_shared, done):
            done[0] = _shared(code, team, step, bases, tasks, done[0])
        is_over = done[0].equals(tasks)
        position = is_over.select(position + header["length"], position)
        (bases + NEXT_WORD).set(position)
        (bases + TASKS_DONE).set(is_over.select(0, done[0]))
        again.append((position < stop) & atomics.read(bases + PAUSE).equals(0))


def follow(code: Code) -> None:
    team, member = code.pointer_parameter(I64), code.parameter(I64)
    state = [code.number(0), code.number(0)]
    with code.repeat(state) as again:
        spins, idle = state  # since this thread's last task, and since the last run
        called = _waiting(atomics.read(_queue(team, member))) > 0
        with code.when(called):
            _drain(code, team, member)
        _spin(code, team, spins)
        is_busy = called | atomics.read(team + BUSY).differs(0)
        state[:] = called.select(0, spins + 1), is_busy.select(0, idle + 1)
        again.append(state[1] < _IDLE_SPINS)
