"""Finding parts through entry points, and registering them by hand."""

import pickle
import re
import sys

import pytest
from click.testing import CliRunner

from kcml_framework import (
    PluginWarning,
    Study,
    hookimpl,
    register,
    registered,
    registry,
    unregister,
)
from kcml_framework.cli import main
from kcml_framework.registry import carrying_plugins, name_of, resolve
from kcml_plugins.losses import Hinge, HuberHinge

SOURCE = """
from kcml_framework import hookimpl
from kcml_plugins.losses import Hinge

class Outside(Hinge):
    pass

@hookimpl
def kcml_losses():
    return {{{name!r}: Outside}}
"""


class First(Hinge):
    pass


class Second(Hinge):
    pass


class Offer:
    def __init__(self, losses):
        self.losses = losses

    @hookimpl
    def kcml_losses(self):
        return self.losses


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a package as pip would."""
    modules = []

    def install(package, source):
        modules.append(module := package.replace("-", "_"))
        (tmp_path / f"{module}.py").write_text(source)
        (info := tmp_path / f"{module}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[kcml]\n{module} = {module}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def test_built_in_and_outside_parts_load_through_entry_points(install):
    install("kcml-outside", SOURCE.format(name="outside"))
    assert registered("loss")["outside"].source == "kcml-outside"
    assert registered("loss")["hinge"] == (Hinge, "kcml")
    assert name_of("loss", resolve("loss", "outside")) == "outside"


@pytest.mark.parametrize("source", ["import not_installed", "def (", "no_hooks = True"])
def test_a_broken_plugin_costs_one_warning(install, source):
    install("kcml-broken", source)
    install("kcml-sound", SOURCE.format(name="sound"))
    with pytest.warns(PluginWarning, match="kcml-broken was not loaded") as caught:
        assert {"hinge", "sound"} <= set(registered("loss"))
        assert "dual_cd" in registered("solver")
    assert len(caught) == 1


def test_a_clash_names_both_packages_and_spares_other_names(install):
    install("kcml-left", SOURCE.format(name="twin"))
    install("kcml-right", SOURCE.format(name="twin"))
    with pytest.raises(ValueError, match="'twin' is registered by both") as caught:
        resolve("loss", "twin")
    assert "kcml-left" in str(caught.value) and "kcml-right" in str(caught.value)
    assert type(resolve("loss", "hinge")) is Hinge


def test_a_clash_by_hand_registers_nothing():
    with pytest.raises(ValueError, match=f"both kcml and {__name__}"):
        register(Offer({"first": First, "hinge": Second}))
    assert "first" not in registered("loss")
    assert type(resolve("loss", "hinge")) is Hinge


def test_registering_again_replaces_and_unregistering_removes():
    register(Offer({"mine": First}))
    register(plugin := Offer({"mine": Second}))
    assert type(resolve("loss", "mine")) is Second
    unregister(plugin)
    assert "mine" not in registered("loss")


def test_parts_registered_by_hand_travel_with_a_job(monkeypatch):
    register(Offer({"mine": HuberHinge}))
    job = pickle.dumps(carrying_plugins(resolve))
    monkeypatch.setattr(registry, "_REGISTRY", registry._Registry())
    assert type(pickle.loads(job)("loss", "mine")) is HuberHinge


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Offer([First]), "must return a mapping"),
        (Offer({"mine": First()}), "subclasses of Loss"),
        (Offer({"mine": dict}), "subclasses of Loss"),
        (object(), "offers no parts"),
    ],
)
def test_a_malformed_offer_is_refused(plugin, message):
    with pytest.raises(ValueError, match=message):
        register(plugin)


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'squared_hinge'"):
        resolve("loss", "square_hinge")
    with pytest.raises(ValueError, match="Did you mean 'loss'"):
        registered("losses")


def test_an_object_is_cloned_and_a_class_is_refused():
    given = HuberHinge(delta=2.0)
    found = resolve("loss", given)
    assert found is not given and found.delta == 2.0
    with pytest.raises(ValueError, match=r"Write HuberHinge\(\)"):
        resolve("loss", HuberHinge)


def test_only_using_a_name_that_clashes_fails(install):
    for package in ("kcml-left", "kcml-right"):
        install(package, SOURCE.format(name="focal"))
    assert re.search("focal +kcml-.* and kcml-", CliRunner().invoke(main, "plugins").output)
    assert Study({"iris": "iris"}, {"plain": "euclidean"}).run().errors.plain.iris < 0.1


def test_a_plugin_may_offer_only_presets(install):
    hook = "@hookimpl\ndef kcml_presets(): return {'compare': ['rca']}"
    install("kcml-advice", f"from kcml_framework import hookimpl\n{hook}")
    assert registry.preset("compare")[-1] == "rca"
