"""Every released name is still there, and every released call to it still binds."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import pytest

from kcml_framework import registered
from released.records import entries, recorded
from released.surface import breaks, call_breaks, find

SURFACE, REGISTERED = recorded("surface"), recorded("registered")
#: Defaults that gave a wrong result: with few tuples these lost most directions of the distance.
#: Named, the two methods give what they gave.
CORRECTED = {
    ("0.1.0", f"kcml_framework.{name}Classifier"): [
        f"the default of learner is no longer {method!r}"
    ]
    for name, method in (("Pair", "doublet_svm"), ("Triplet", "triplet_svm"))
}


@pytest.mark.parametrize(("release", "path"), entries(SURFACE))
def test_a_released_name_can_be_used_as_before(release, path):
    assert list(breaks(find(path), path, SURFACE[release])) == CORRECTED.get((release, path), [])


def test_every_name_of_the_last_release_in_extend_is_recorded():
    assert sum(path.startswith("kcml_framework.extend.") for path in SURFACE["0.2.0"]) == 150


@pytest.mark.parametrize(("release", "kind"), entries(REGISTERED))
def test_registered_names_give_the_same_parts(release, kind):
    released = {name: find(path) for name, path in REGISTERED[release][kind].items()}
    current = {name: entry.part for name, entry in registered(kind).items() if name in released}
    assert current == released


@pytest.mark.parametrize(
    ("released", "current", "fault"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", None),
        ("(a, *, b, c=1)", "(a=0, c=1, b=2)", None),
        ("(a, /, b=...)", "(renamed, b=None)", None),
        ("(**rest)", "(a=1, **others)", None),
        ("(a, b=1)", "(a, c=1)", "the argument b is gone"),
        ("(a)", "(a, /)", "the argument a is gone"),
        ("(a, b=1)", "(a, c=2, b=1)", "b is no longer argument 2"),
        ("(a, b=1)", "(a, *, b=1)", "b is no longer argument 2"),
        ("(a, b=...)", "(a, b)", "b is now required"),
        ("(a, b=1)", "(a, b=2)", "the default of b is no longer 1"),
        ("(a)", "(a, *, b)", "the new argument b is required"),
        ("(a, **rest)", "(a)", "**rest is gone"),
        ("(*rest)", "(a=1, *rest)", "a takes a value that went to *rest"),
    ],
)
def test_the_guard_tells_an_added_argument_from_a_broken_call(released, current, fault):
    assert next(call_breaks(released, current), None) == fault


def test_the_guard_sees_what_a_class_has_lost():
    class Parent:
        def inherited(self, a, added=None): ...

    class Changed(Parent, ABC):
        def size(self): ...

        def load(self): ...

        @abstractmethod
        def hook(self): ...

    members = {"inherited": "(a)", "size": "attribute", "load": "classmethod()", "__call__": "()"}
    surface = {"Changed": {"bases": ["ValueError"], "members": members}}
    assert list(breaks(Changed, "Changed", surface)) == [
        "it no longer extends ValueError",
        "size: an attribute and a method cannot stand in for one another",
        "load: it can no longer be called on the class",
        "__call__: it is gone",
        "hook: it is newly abstract, so a released subclass would lack it",
    ]


def test_the_guard_sees_that_a_longer_tuple_unpacks_differently():
    class Longer(NamedTuple):
        first: int
        added: int = 0

    surface = {"Longer": {"call": "(first)", "bases": [], "members": {}, "tuple": ["first"]}}
    assert list(breaks(Longer, "Longer", surface)) == ["it no longer unpacks as ['first']"]
