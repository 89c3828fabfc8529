"""The generated code that walks a plan's steps and shares their tasks among threads.

A step is the words [length, tasks], then for each launch [length, kernel, chunk, lead, lag, units,
*arguments]. Task t runs the units from t * chunk + lead up to (t + 1) * chunk + lag. If it follows
task t - 1 on one thread, it starts where that one ended.

Each thread has a queue of tasks, packed in one word as (end << 32 | next). It takes from the front
of its own, which keeps a tensor's part in one core's cache, and then from the back of the others'.
"""

from __future__ import annotations

from oarlock.engines.native.codegen.code import SCRATCH, Code
from oarlock.engines.native.codegen.jit import Kernel
from oarlock.engines.native.codegen.terms import Pointer, Term

# Words of a team's shared memory. Those that different threads write lie on their own cache lines.
LINE = 16
MEMBERS, STEP, BASES, SCRATCH_BYTES = range(4)
DONE, BUSY, QUEUES = LINE, 2 * LINE, 3 * LINE

_SPINS = 20_000  # a few tenths of a millisecond


def _read(word: Pointer) -> Term:
    return word.code.new("i64", 0, f"load atomic i64, {word.address} acquire, align 8")


def _write(word: Pointer, value: Term) -> None:
    word.code.emit(f"store atomic {value}, {word.address} release, align 8")


def _as_pointer(word: Term) -> Pointer:
    return Pointer(word.convert("inttoptr", "ptr"), "i64")


def _relax(k: Code) -> None:
    if k.target.is_x86:
        k.call("llvm.x86.sse2.pause", "void", 0)
    elif k.target.triple.startswith(("aarch64", "arm64")):
        k.call("llvm.aarch64.isb", "void", 0, "i32 15")


def _run_task(
    k: Code, step: Pointer, bases: Pointer, offset: Term | int, task: Term, follows: Term
) -> None:
    scratch = _as_pointer((bases + SCRATCH).get() + offset).address
    state = [k.number(2)]
    with k.repeat(state) as again:
        launch = step + state[0]
        length, kernel, chunk, lead, lag, units = ((launch + i).get() for i in range(6))
        begin = (task * chunk + follows.select(lag, lead)).at_least(0)
        end = ((task + 1) * chunk + lag).at_most(units)
        with k.when(begin < end):
            arguments = (launch + 6).address, bases.address, scratch, task, begin, end
            k.emit(
                f"call void {_as_pointer(kernel).address.text}({', '.join(map(str, arguments))})"
            )
        state[0] += length
        again.append(state[0] < step.get())


def when_following(tasks: int) -> tuple[int, ...]:
    """The chunk, lead, lag and units of a launch that runs only when a task follows another."""
    return 1, 1, 0, tasks


@Kernel
def carry(k: Code) -> None:
    """Moves bytes of the scratch space toward its start."""
    start, distance, count = k.sizes(3)
    target = Pointer((Pointer(k.scratch, "i8") + start).address, "float")
    for lane, mask in k.vectors(count.at_least(0) >> 2):
        (target + lane).store((target + (distance >> 2) + lane).load(mask), mask)


def _has_tasks(queue: Term) -> Term:
    return (queue & 0xFFFFFFFF) < (queue >> 32)


def _drain(k: Code, team: Pointer, member: Term) -> None:
    """Run tasks until no queue has any. A step cannot end while one of its tasks is unreported."""
    members = (team + MEMBERS).get()
    finished = [k.number(0)]
    for distance in k.range(0, members, carry=finished):
        queue = team + QUEUES + (member + distance) % members * LINE
        state = [_read(queue), finished[0], k.number(-1)]
        with k.repeat(state, _has_tasks(state[0])) as again:
            seen, own = state[0], distance.equals(0)
            rest = own.select(seen + 1, seen - (1 << 32))
            swap = k.new("{i64, i1}", 0, f"cmpxchg {queue.address}, {seen}, {rest} acq_rel acquire")
            won = k.new("i1", 0, f"extractvalue {swap}, 1")
            task = own.select(seen & 0xFFFFFFFF, (seen >> 32) - 1)
            with k.when(won):
                step, bases = (_as_pointer((team + word).get()) for word in (STEP, BASES))
                offset = member * (team + SCRATCH_BYTES).get()
                _run_task(k, step, bases, offset, task, task.equals(state[2]))
            count, following = state[1] + won.convert("zext", "i64"), won.select(task + 1, state[2])
            state[:] = _read(queue), count, following
            again.append(_has_tasks(state[0]))
        finished[0] = state[1]
    with k.when(finished[0] > 0):
        k.new("i64", 0, f"atomicrmw add {(team + DONE).address}, {finished[0]} release")


@Kernel
def lead(k: Code) -> None:
    """Called with (steps, bases, team or null, the number of words to walk)."""
    team = Pointer(k.scratch, "i64")
    has_team = k.scratch.convert("ptrtoint", "i64").differs(0)
    state = [k.number(0)]
    with k.repeat(state, k.task > 0) as again:
        step = k.words + state[0]
        tasks = (step + 1).get()
        shared = has_team & (tasks > 1)
        for task in k.range(0, shared.select(0, tasks)):
            _run_task(k, step, k.bases, 0, task, task > 0)
        with k.when(shared):
            (team + STEP).set(step.address)
            (team + BASES).set(k.bases.address)
            _write(team + DONE, k.number(0))
            members = (team + MEMBERS).get()
            for member in k.range(0, members):
                first, end = ((tasks * m + members - 1) // members for m in (member, member + 1))
                _write(team + QUEUES + member * LINE, (end << 32) | first)
            _drain(k, team, k.number(0))
            with k.repeat([], _read(team + DONE) < tasks) as waiting:
                _relax(k)
                waiting.append(_read(team + DONE) < tasks)
        state[0] += step.get()
        again.append(state[0] < k.task)


@Kernel
def follow(k: Code) -> None:
    """Called with (team, null, null, member). Returns once the team has been idle for a moment."""
    team, member = k.words, k.task
    spins = [k.number(0)]
    with k.repeat(spins) as again:
        called = _has_tasks(_read(team + QUEUES + member * LINE))
        with k.when(called):
            _drain(k, team, member)
        _relax(k)
        spins[0] = (called | _read(team + BUSY).differs(0)).select(0, spins[0] + 1)
        again.append(spins[0] < _SPINS)
