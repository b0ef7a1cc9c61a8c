import pytest

from kcml_framework import registry


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    """Give each test a registry that has loaded nothing yet."""
    monkeypatch.setattr(registry, "_REGISTRY", registry._Registry())
