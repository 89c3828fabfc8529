"""Generated code's calls into the C library and the operating system."""

from __future__ import annotations

from oarlock.engines.native.codegen.code import Code
from oarlock.engines.native.codegen.elements import ADDRESS, I32, I64, VOID, Element
from oarlock.engines.native.codegen.pointers import Pointer
from oarlock.engines.native.codegen.terms import Index, Term, call
from oarlock.engines.native.library.platforms import Platform

LOCK_WORDS = 16  # enough for any system's mutex or condition variable
_PROCESSORS_ONLINE = {"linux": 84, "android": 97, "macos": 58}  # sysconf's name for it
_ALL_GROUPS, _FOREVER, _HUGE_PAGES = 0xFFFF, -1, 14
_NULL = "ptr null"


def symbol(code: Code, name: str) -> Term:
    """The address of a function or of data."""
    return Term(code, ADDRESS, 0, f"@{name}")


class System:
    """What POSIX systems offer. Addresses that may be null are integers."""

    def __init__(self, code: Code, where: Platform) -> None:
        self.code, self.where = code, where

    def invoke(self, function: str, result: Element, *arguments: Term | str) -> Term:
        return call(self.code, function, result, 0, *arguments)

    def zeroed(self, nbytes: Index) -> Term:
        return self.invoke("calloc", ADDRESS, self.code.number(nbytes), "i64 1").to(I64)

    def free(self, address: Term) -> None:
        self.invoke("free", VOID, address.to(ADDRESS))

    def prefer_huge_pages(self, start: Term, nbytes: Term) -> None:
        if self.where.system in ("linux", "android"):
            self.invoke("madvise", I32, start.to(ADDRESS), nbytes, f"i32 {_HUGE_PAGES}")

    def processors(self) -> Term:
        return self.invoke("sysconf", I64, f"i32 {_PROCESSORS_ONLINE[self.where.system]}")

    def yielder(self) -> Term:
        self.code.declare("sched_yield", "i32", ())
        return symbol(self.code, "sched_yield")

    def start_thread(self, function: str, argument: Pointer) -> Term:
        """Its handle, or 0."""
        handle = self.code.stack(I64, 1)
        start = symbol(self.code, function)
        error = self.invoke("pthread_create", I32, handle.address, _NULL, start, argument.address)
        return error.equals(0).select(handle.get(), 0)

    def join(self, handle: Term) -> None:
        self.invoke("pthread_join", I32, handle, _NULL)

    def make_locks(self, mutex: Pointer, condition: Pointer) -> None:
        self.invoke("pthread_mutex_init", I32, mutex.address, _NULL)
        self.invoke("pthread_cond_init", I32, condition.address, _NULL)

    def destroy_locks(self, mutex: Pointer, condition: Pointer) -> None:
        self.invoke("pthread_cond_destroy", I32, condition.address)
        self.invoke("pthread_mutex_destroy", I32, mutex.address)

    def lock(self, mutex: Pointer) -> None:
        self.invoke("pthread_mutex_lock", I32, mutex.address)

    def unlock(self, mutex: Pointer) -> None:
        self.invoke("pthread_mutex_unlock", I32, mutex.address)

    def wait(self, condition: Pointer, mutex: Pointer) -> None:
        self.invoke("pthread_cond_wait", I32, condition.address, mutex.address)

    def wake_all(self, condition: Pointer) -> None:
        self.invoke("pthread_cond_broadcast", I32, condition.address)


class WindowsSystem(System):
    def processors(self) -> Term:
        return self.invoke("GetActiveProcessorCount", I32, f"i32 {_ALL_GROUPS}").to(I64)

    def yielder(self) -> Term:
        self.code.declare("SwitchToThread", "i32", ())
        return symbol(self.code, "SwitchToThread")

    def start_thread(self, function: str, argument: Pointer) -> Term:
        start = symbol(self.code, function)
        return self.invoke(
            "CreateThread", I64, _NULL, "i64 0", start, argument.address, "i32 0", _NULL
        )

    def join(self, handle: Term) -> None:
        self.invoke("WaitForSingleObject", I32, handle, f"i32 {_FOREVER}")
        self.invoke("CloseHandle", I32, handle)

    def make_locks(self, mutex: Pointer, condition: Pointer) -> None:
        """Zeroed memory is a lock already."""

    def destroy_locks(self, mutex: Pointer, condition: Pointer) -> None:
        """They hold nothing."""

    def lock(self, mutex: Pointer) -> None:
        self.invoke("AcquireSRWLockExclusive", VOID, mutex.address)

    def unlock(self, mutex: Pointer) -> None:
        self.invoke("ReleaseSRWLockExclusive", VOID, mutex.address)

    def wait(self, condition: Pointer, mutex: Pointer) -> None:
        arguments = condition.address, mutex.address, f"i32 {_FOREVER}", "i32 0"
        self.invoke("SleepConditionVariableSRW", I32, *arguments)

    def wake_all(self, condition: Pointer) -> None:
        self.invoke("WakeAllConditionVariable", VOID, condition.address)


def system_of(code: Code, where: Platform) -> System:
    return (WindowsSystem if where.system == "windows" else System)(code, where)
