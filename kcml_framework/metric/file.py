"""The model file: a NumPy ``.npz`` of plain arrays and one JSON header, without pickle.

Every released version must stay readable. To change the layout, raise ``VERSION`` and convert older
files in ``migrations``.
"""

import json
import math
import zipfile
import zlib
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any, get_args

import numpy as np

from kcml_framework.metric.decision import Decision, DecisionRule
from kcml_framework.migrations import upgraded_header
from kcml_framework.support.files import replacing
from kcml_framework.support.memory import TooLargeError, require_memory
from kcml_framework.support.types import PathLike

FORMAT = "kcml-metric"
VERSION = 4

_ARRAYS = ("components", "scaling", "centre", "span", "negative")
_SETTINGS: dict[str, Any] = {
    "outside": float | int | np.ndarray,
    "feature_names": list | None,
    "normalize": bool,
    "decision": dict | None,
    "encoding": dict | None,
    "provenance": dict,
}
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, RuntimeError)
# Measuring a member holds only this much of it at a time.
_CHUNK_BYTES = 2**20


class ModelFileError(ValueError):
    """A model file is damaged, foreign, or from a newer release."""


def write_fields(path: PathLike, fields: dict[str, Any]) -> None:
    """Write the fields of a metric."""
    settings = {name: fields[name] for name in _SETTINGS}
    settings["normalize"] = bool(settings["normalize"])
    if settings["decision"] is not None:
        settings["decision"] = asdict(settings["decision"])
    arrays: dict[str, Any] = {
        name: np.asarray(fields[name], np.float64) for name in _ARRAYS if fields[name] is not None
    }
    if np.ndim(settings["outside"]):
        arrays["outside"] = np.asarray(settings.pop("outside"), np.float64)
    settings |= {"normalizes_pairs": bool(fields["normalizes_pairs"]), "side": fields["side"]}
    if fields["vote"] is not None:
        settings["vote"] = fields["vote"]
    contents = {"format": FORMAT, "version": VERSION, "arrays": list(arrays)}
    header = json.dumps(contents | settings, allow_nan=False)
    with replacing(path) as stream:
        np.savez_compressed(stream, header=np.array(header), **arrays)


def read_fields(path: PathLike) -> dict[str, Any]:
    """Read and check the fields of a metric."""
    with Path(path).open("rb") as stream:
        if not b"PK".startswith(stream.read(2)):
            raise _foreign(path)
        stream.seek(0)
        try:
            with zipfile.ZipFile(stream) as archive:
                header = upgraded_header(_header(path, archive), archive.namelist())
                # The archive's directory has no checksum, so the header says what it must hold.
                listed = [name for name in (*_ARRAYS, "outside") if name in header["arrays"]]
                arrays = {name: _array(path, archive, name) for name in listed}
            settings = {name: header[name] for name in (*_SETTINGS, "side") if name not in arrays}
            settings["normalizes_pairs"] = bool(header["normalizes_pairs"])
            settings["vote"] = dict(header["vote"]) if "vote" in header else None
            return _checked(arrays | settings, header["version"])
        except (ModelFileError, TooLargeError):
            raise
        except (*_UNREADABLE, KeyError, OverflowError, TypeError, ValueError) as error:
            raise ModelFileError(
                f"{path} is cut short or damaged ({error!r}). Copy it again, or refit the model."
            ) from error


def _array(path: PathLike, archive: zipfile.ZipFile, name: str) -> Any:
    """Read a member, once it is known to hold as much as NumPy will allocate for it."""
    npy = np.lib.format
    with archive.open(f"{name}.npy") as member:
        # The archive's directory can be as wrong as the array's header, so count the bytes.
        size = sum(map(len, iter(lambda: member.read(_CHUNK_BYTES), b"")))
        member.seek(0)
        short = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(
            member
        )
        claimed = math.prod(shape) * dtype.itemsize
        held = size - member.tell()
        if not 0 <= claimed <= held:
            raise EOFError(f"{name} claims {claimed:,} bytes and holds {held:,}")
        require_memory(claimed, f"Reading {name} from {path}", "Load it where more memory is free.")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _header(path: PathLike, archive: zipfile.ZipFile) -> dict[str, Any]:
    try:
        header = json.loads(str(_array(path, archive, "header")))
    except TooLargeError:
        raise
    except (KeyError, ValueError):
        raise _foreign(path) from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _foreign(path)
    if header["version"] > VERSION:
        raise ModelFileError(
            f"{path} is in model format {header['version']}, which is newer than this release "
            f"reads (up to {VERSION}). Upgrade KCML."
        )
    return header


def _checked(fields: dict[str, Any], version: int) -> dict[str, Any]:
    n_components, n_features = fields["components"].shape
    shapes = {"components": (n_components, n_features), "scaling": (n_features,)}
    shapes["centre"] = shapes["scaling"]
    if np.any(fields["outside"]) or "span" in fields:
        shapes["span"] = shapes["components"]
    if isinstance(fields["outside"], np.ndarray):
        shapes["outside"], shapes["span"] = shapes["scaling"], (0, n_features)
    if "negative" in fields:
        shapes["negative"] = (len(fields["negative"]), n_features)
    for name, shape in shapes.items():
        array = fields[name]
        if array.shape != shape or array.dtype.kind != "f" or not np.isfinite(array).all():
            raise ValueError(f"{name} is not a finite array of floats of shape {shape}")
    for name, kind in _SETTINGS.items():
        if not isinstance(fields[name], kind):
            raise ValueError(f"{name} has the wrong type")
    if not np.all((fields["outside"] >= 0) & (fields["outside"] < np.inf)):
        raise ValueError("outside is negative or not finite")
    if fields["side"] not in ("both", "query"):
        raise ValueError("the side is unknown")
    if fields["side"] == "query" and version < 3 and n_components != n_features:
        raise ValueError("the map of the queries leaves the documents' space")
    if fields["feature_names"] is not None:
        names = fields["feature_names"] = tuple(fields["feature_names"])
        if len(names) != n_features or not all(isinstance(name, str) for name in names):
            raise ValueError(f"there are not {n_features} feature names")
    if fields["decision"] is not None:
        fields["decision"] = Decision(**fields["decision"])
        rule, *numbers = astuple(fields["decision"])
        if rule not in get_args(DecisionRule) or not all(map(math.isfinite, numbers)):
            raise ValueError("the decision has an unknown rule, or a number that is not finite")
    return fields


def _foreign(path: PathLike) -> ModelFileError:
    return ModelFileError(
        f"{path} is not a KCML model file. Give one written by Metric.save or by `kcml fit`."
    )
