"""The default number of threads, on made-up machines with eight logical processors."""

import os
import platform
import struct

import pytest

from oarlock.machine import queries
from oarlock.machine.cores import default_threads

TOPOLOGY = "sys/devices/system/cpu/cpu{}/topology/core_cpus_list"
TWO_A_CORE = {TOPOLOGY.format(cpu): f"{cpu % 4},{cpu % 4 + 4}\n" for cpu in range(8)}
GROUPS = "sys/fs/cgroup"
IN_POD = {"proc/self/cgroup": "0::/pod/app\n"}
IN_DOCKER = {
    "proc/self/cgroup": "4:cpu,cpuacct:/docker/1f/job\n",
    "proc/self/mountinfo": f"37 36 0:33 /docker/1f /{GROUPS}/cpu ro - cgroup none rw,cpu,cpuacct\n",
}


def version_1(quota, group=""):
    stem = f"{GROUPS}/cpu/{group}cpu.cfs_"
    return {f"{stem}quota_us": f"{quota}\n", f"{stem}period_us": "100000\n"}


@pytest.mark.parametrize(
    ("allowed", "files", "threads"),
    [
        (range(8), {}, 8),
        ([1, 2, 5], {}, 3),
        (range(8), TWO_A_CORE, 4),
        ([0, 4, 1], TWO_A_CORE, 2),
        (range(8), {f"{GROUPS}/cpu.max": "max 100000\n"}, 8),
        (range(8), {f"{GROUPS}/cpu.max": "250000 100000\n"}, 2),
        (range(8), {f"{GROUPS}/cpu.max": "50000 100000\n"}, 1),
        (range(8), {f"{GROUPS}/cpu.max": "6400000 100000\n"}, 8),
        (range(8), {f"{GROUPS}/cpu.max": "", "proc/self/cgroup": "nonsense"}, 8),
        (range(8), IN_POD | {f"{GROUPS}/pod/app/cpu.max": "300000 100000\n"}, 3),
        (range(8), IN_POD | {f"{GROUPS}/pod/cpu.max": "200000 100000\n"}, 2),
        (range(8), IN_POD | {f"{GROUPS}/other/cpu.max": "100000 100000\n"}, 8),
        (range(8), version_1(-1), 8),
        (range(8), version_1(300000), 3),
        (range(8), {"proc/self/cgroup": "4:cpu,cpuacct:/job\n"} | version_1(200000, "job/"), 2),
        (range(8), {"proc/self/cgroup": "4:cpu:/\n3:pids:/job\n"} | version_1(200000, "job/"), 8),
        (range(8), IN_DOCKER | version_1(200000, "job/"), 2),
    ],
)
def test_cores_and_quotas(tmp_path, monkeypatch, allowed, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(allowed), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert default_threads(tmp_path) == threads


def windows_cores(*efficiency_classes):
    return b"".join(struct.pack("<IIBB38x", 0, 48, 1, each) for each in efficiency_classes)


@pytest.mark.parametrize(
    ("system", "answers", "records", "threads"),
    [
        ("Darwin", {"hw.perflevel0.physicalcpu": 4, "hw.physicalcpu": 10}, b"", 4),
        ("Darwin", {"hw.physicalcpu": 6}, b"", 6),
        ("Windows", {}, windows_cores(1, 1, 0, 0, 0), 2),
        ("Windows", {}, windows_cores(0, 0, 0), 3),
        ("OpenBSD", {}, b"", 12),
    ],
)
def test_systems_without_affinity_masks(monkeypatch, system, answers, records, threads):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 12)
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(queries, "sysctl", lambda name: answers.get(name, 0))
    monkeypatch.setattr(queries, "windows_core_records", lambda: records)
    assert default_threads() == threads
