import pytest

from kcml_framework import registry as discovery


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    """Give each test a registry that has loaded nothing yet."""
    monkeypatch.setattr(discovery, "_REGISTRY", discovery._Registry())
