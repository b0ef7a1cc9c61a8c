"""A damaged numba cache costs a compilation, and nothing else."""

import importlib.util
import sys

import numba
import pytest

SOURCE = """
from kcml_framework.compute.jit import kernel

@kernel
def inner(x):
    return 3 * x

@kernel
def outer(x):
    return inner(x) + 1
"""


def zero_the_machine_code(data):
    """Leave the pickle around it whole, as a lost disk block can."""
    return data[:300] + bytes(600) + data[900:]


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: b"no pickle" * 10,
    "partly zeroed": zero_the_machine_code,
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import the kernels afresh, so that only the disk remembers them."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("kernels", tmp_path / "kernels.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernels", module)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.sampled
def test_a_damaged_file_is_compiled_again_and_repaired(load, tmp_path, suffix, damage):
    assert load().outer(2) == 7
    paths = list(tmp_path.rglob(f"*.{suffix}"))
    assert len(paths) == 2
    for path in paths:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert load().outer(2) == 7
    repaired = load()
    assert (repaired.inner(2), repaired.outer(2)) == (6, 7)
    for function in (repaired.inner, repaired.outer):
        assert not function._dispatcher().stats.cache_misses


def test_the_code_for_another_signature_is_not_used(load, tmp_path):
    first = load()
    assert (first.inner(2), first.inner(0.5)) == (6, 1.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert load().inner(0.5) == 1.5


def test_a_cache_that_cannot_be_repaired_is_passed_over(load, tmp_path):
    assert load().outer(2) == 7
    for path in list(tmp_path.rglob("*.nbi")):
        path.unlink()
        path.mkdir()
    assert load().outer(2) == 7


def test_kernels_run_with_compilation_switched_off(load, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    assert load().outer(2) == 7


@pytest.mark.parametrize("call", ["inner(x) + STEP", "callee.inner(x) + callee.STEP"])
def test_a_kernel_is_compiled_again_when_what_it_takes_from_another_file_changes(
    load, tmp_path, monkeypatch, call
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    head = "from kcml_framework.compute.jit import kernel\n"
    imports = "import callee\nfrom callee import STEP, inner\n"
    (tmp_path / "kernels.py").write_text(f"{head}{imports}@kernel\ndef outer(x): return {call}\n")
    for factor, step in ((3, 1), (30, 1), (30, 100)):
        source = f"{head}STEP = {step}\n@kernel\ndef inner(x): return {factor} * x\n"
        (tmp_path / "callee.py").write_text(source)
        importlib.invalidate_caches()
        assert load().outer(2) == 2 * factor + step
        del sys.modules["callee"]
