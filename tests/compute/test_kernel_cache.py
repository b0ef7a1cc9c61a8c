"""Kernels are cached on disk, and compiled again when what they call has changed."""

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


def test_the_cache_of_an_older_source_is_never_opened(load, tmp_path):
    load().outer(2)
    indexes = list(tmp_path.rglob("*.nbi"))
    assert indexes
    for index in indexes:
        index.write_bytes(b"names a class that has moved")
    (tmp_path / "kernels.py").write_text("import math" + SOURCE)
    assert load().outer(2) == 7
