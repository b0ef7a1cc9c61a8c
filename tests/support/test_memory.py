"""Memory limits on control groups, read from folders laid out as Linux lays them out."""

from types import SimpleNamespace

import psutil
import pytest

from kcml_framework.support import memory

FREE, USED = 64e9, 1e9
V1, V2 = "memory.limit_in_bytes", "memory.max"
V1_UNLIMITED = 2**63 - 4096

CASES = {
    "v2, own group": ("0::/job/step", {f"job/step/{V2}": 5e9, f"job/{V2}": "max"}, 5e9),
    "v2, ancestor": ("0::/job/step/task", {f"job/step/task/{V2}": 9e9, f"job/{V2}": 5e9}, 5e9),
    "v2, container": ("0::/", {V2: 5e9}, 5e9),
    "v2, colon in the name": ("0::/a:b c", {f"a:b c/{V2}": 5e9}, 5e9),
    "v2, another's limit": ("0::/mine", {f"mine/{V2}": "max", f"other/{V2}": 5e9}, None),
    "v1, own group": ("5:cpu:/\n4:memory:/job/step\n0::/", {f"memory/job/step/{V1}": 5e9}, 5e9),
    "v1, ancestor": (
        "4:hugetlb,memory:/job/step",
        {f"memory/job/step/{V1}": V1_UNLIMITED, f"memory/job/{V1}": 5e9},
        5e9,
    ),
    "v1, container that sees the host's path": ("4:memory:/docker/a", {f"memory/{V1}": 5e9}, 5e9),
    "v1, another controller's path": ("5:cpu:/job\n4:memory:/", {f"memory/job/{V1}": 5e9}, None),
    "no list of groups": (None, {V2: 5e9}, 5e9),
    "no control groups": (None, {}, None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_tightest_limit_on_the_process_counts(case, tmp_path, monkeypatch):
    membership, files, limit = CASES[case]
    if membership:
        (tmp_path / "cgroup").write_text(membership + "\n")
    for name, value in files.items():
        path = tmp_path / "groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value if value == 'max' else int(value)}\n")
    monkeypatch.delenv(memory.LIMIT_VARIABLE, raising=False)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "groups")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=FREE))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=USED))
    room = limit - USED if limit else FREE
    assert memory.memory_shortfall(room, "A job") is None
    assert f"and {room / 1e9:g} GB is available" in memory.memory_shortfall(room + 1, "A job")
