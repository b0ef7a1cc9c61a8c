"""Describe the public names as plain JSON, and say where today's would break a released call.

A signature is kept as text, such as ``(X, y, *, miner=None, convert=...)``, where ``...`` stands
for a default that is not a literal. Names are reached only through the public modules, so the code
behind them is free to move.
"""

import ast
import builtins
import dataclasses
import importlib
import inspect
import pkgutil
from inspect import Parameter

import kcml_plugins

#: The public modules, beside each package of ``kcml_plugins``.
MODULES = (
    "kcml_framework",
    "kcml_framework.evaluation.plots",
    "kcml_framework.extend",
    "kcml_framework.tables",
    "kcml_framework.testing",
    "kcml_plugins.metric_learn.base_metric",
    "kcml_plugins.metric_learn.constraints",
    "kcml_plugins.metric_learn.exceptions",
)
OPERATORS = ("__add__", "__call__", "__getitem__", "__len__")
# A property, a field and a class constant read alike, so one may become another.
ATTRIBUTE = "attribute"
ON_CLASS = "classmethod"

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module) if module else builtins, name)


def public_names():
    """Return every public object by its dotted name."""
    packages = pkgutil.iter_modules(kcml_plugins.__path__, "kcml_plugins.")
    found = {}
    for path in (*MODULES, *(package.name for package in packages if package.ispkg)):
        module = importlib.import_module(path)
        names = getattr(module, "__all__", None) or [
            name
            for name, value in vars(module).items()
            if name[0] != "_" and getattr(value, "__module__", None) == path
        ]
        found |= {f"{path}.{name}": getattr(module, name) for name in sorted(names)}
    return found


def describe_surface():
    """Describe every public name. A class leaves out the members that its ``bases`` describe."""
    names = public_names()
    interfaces = {
        path: value
        for path, value in names.items()
        if path.startswith("kcml_framework.") and inspect.isclass(value) and _is_ours(value)
    }
    surface = {}
    for path, value in names.items():
        if inspect.isclass(value) and _is_ours(value):
            surface[path] = _describe_class(value, interfaces)
        else:
            surface[path] = {"call": _text(value)} if inspect.isfunction(value) else {}
    return surface


def breaks(value, path, surface):
    """Yield each way in which ``value`` fails a program written for ``surface[path]``."""
    released = surface[path]
    if "call" in released:
        yield from call_breaks(released["call"], _text(value))
    if "members" not in released:
        return
    members = {}
    for base in released["bases"]:
        if not issubclass(value, find(base)):
            yield f"it no longer extends {base}"
        members |= surface.get(base, {}).get("members", {})
    for name, member in (members | released["members"]).items():
        yield from (f"{name}: {fault}" for fault in _member_breaks(member, _member(value, name)))
    for name in sorted(set(_abstract(value)) - set(released.get("abstract", ()))):
        yield f"{name}: it is newly abstract, so a released subclass would lack it"
    if "tuple" in released and list(getattr(value, "_fields", ())) != released["tuple"]:
        yield f"it no longer unpacks as {released['tuple']}"


def call_breaks(released, current):
    """Yield each way in which a call that fitted one signature would go wrong with the other."""
    old, new = _parameters(released), _parameters(current)
    places = [parameter for parameter in new.values() if parameter.kind in POSITIONAL]
    kept = set()
    for place, was in enumerate(old.values()):
        if was.kind in VARIADIC:
            if not any(now.kind == was.kind for now in new.values()):
                yield f"{was} is gone"
            elif was.kind == Parameter.VAR_POSITIONAL and len(places) > place:
                yield f"{places[place].name} takes a value that went to {was}"
            continue
        in_place = places[place] if place < len(places) else None
        now = in_place if was.kind == Parameter.POSITIONAL_ONLY else new.get(was.name)
        if now is None or (was.kind in NAMED and now.kind not in NAMED):
            yield f"the argument {was.name} is gone"
            continue
        kept.add(now.name)
        if was.kind in POSITIONAL and now is not in_place:
            yield f"{was.name} is no longer argument {place + 1}"
        if was.default is not was.empty and now.default is now.empty:
            yield f"{was.name} is now required"
        elif was.default not in (was.empty, ...) and now.default != was.default:
            yield f"the default of {was.name} is no longer {was.default!r}"
    for now in new.values():
        if now.name not in kept and now.kind not in VARIADIC and now.default is now.empty:
            yield f"the new argument {now.name} is required"


def _describe_class(cls, interfaces):
    # Furthest first, so that the nearer base has the last word on a member.
    ancestors = cls.__mro__[:0:-1]
    bases = [path for base in ancestors for path, value in interfaces.items() if value is base]
    inherited = {}
    for path in bases:
        inherited |= _members(interfaces[path])
    own = {name: kind for name, kind in _members(cls).items() if inherited.get(name) != kind}
    if issubclass(cls, Exception):
        caught_as = next(base for base in cls.__mro__ if base.__module__ == "builtins")
        return {"bases": [caught_as.__name__, *bases], "members": own}
    described = {"call": _text(cls), "bases": bases, "members": own}
    if _abstract(cls):
        described["abstract"] = _abstract(cls)
    if issubclass(cls, tuple):
        described["tuple"] = list(cls._fields)
    return described


def _members(cls):
    """Describe what KCML's own classes give to this one."""
    names = set()
    for base in filter(_is_ours, cls.__mro__):
        names |= set(inspect.get_annotations(base))
        # scikit-learn writes set_fit_request and the like into its subclasses.
        names |= {
            name
            for name, value in vars(base).items()
            if not type(value).__module__.endswith("_metadata_requests")
        }
    public = (name for name in sorted(names) if name[0] != "_" or name in OPERATORS)
    return {name: _member(cls, name) for name in public}


def _member(cls, name):
    # Not hasattr(cls, name), which would also find the metaclass's __call__.
    if not any(name in vars(base) for base in cls.__mro__):
        declared = any(name in inspect.get_annotations(base) for base in cls.__mro__)
        return ATTRIBUTE if declared else None
    value = getattr(cls, name)
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    if not callable(value) or name in (field.name for field in fields):
        return ATTRIBUTE
    if isinstance(inspect.getattr_static(cls, name), classmethod | staticmethod):
        return ON_CLASS + _text(value)
    return _text(value, skip=1)


def _member_breaks(released, current):
    if current is None:
        yield "it is gone"
    elif (released == ATTRIBUTE) != (current == ATTRIBUTE):
        yield "an attribute and a method cannot stand in for one another"
    elif released.startswith(ON_CLASS) and not current.startswith(ON_CLASS):
        yield "it can no longer be called on the class"
    elif released != ATTRIBUTE:
        yield from call_breaks(released.removeprefix(ON_CLASS), current.removeprefix(ON_CLASS))


def _is_ours(cls):
    return cls.__module__.startswith(("kcml_framework", "kcml_plugins"))


def _abstract(cls):
    return sorted(getattr(cls, "__abstractmethods__", ()))


def _text(function, skip=0):
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_literal(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[skip:])).replace("=Ellipsis", "=...")


def _literal(default):
    try:
        ast.literal_eval(repr(default))
    except (SyntaxError, ValueError):
        return default if default is Parameter.empty else ...
    return default


def _parameters(text):
    return inspect.signature(eval(f"lambda {text[1:-1]}: None")).parameters
