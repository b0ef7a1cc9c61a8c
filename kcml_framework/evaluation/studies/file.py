"""Reading a study from a TOML file."""

import pkgutil
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from kcml_framework.evaluation.studies.data import StudyData
from kcml_framework.evaluation.studies.methods import steps_of, under
from kcml_framework.evaluation.studies.study import Study
from kcml_framework.support.checks import check_choice, did_you_mean
from kcml_framework.support.types import PathLike
from kcml_framework.tables.constraints import TupleFile
from kcml_framework.tables.options import ReadOptions

_KEYS = (
    "datasets",
    "methods",
    "cv",
    "repeats",
    "inner_cv",
    "scoring",
    "k",
    "random_state",
    "preprocess",
    "versus",
)
_READING = tuple(
    each.name
    for each in fields(ReadOptions)
    if each.name not in ("expected", "usual_decimal", "likely")
)
_TUPLES = tuple(each.name for each in fields(TupleFile))
_SEARCH = ("queries", "documents", "matches")
_FILES = ("file", "pairs", "triplets", *_SEARCH)
_OWN = ("label", "n_train", "unlabelled")
_DATA_KEYS = ("file", "bundled", "preprocess", *_OWN, *_SEARCH, *_TUPLES, *_READING)


def read_study(
    path: PathLike,
    folder: PathLike | None = None,
    *,
    data: PathLike | None = None,
    n_jobs: int | None = None,
) -> Study:
    """Read the study that a TOML file describes, as ``kcml study`` does.

    Parameters
    ----------
    path : str or path
        The file. It may name classes and functions to import, so read only one that you trust.
    folder : str or path, default=None
        Where the study is to save each fold.
    data : str or path, default=None
        The folder that the data files' names are relative to. None takes that of the study file.
    n_jobs : int, default=None
        Folds to run at once.

    Returns
    -------
    Study
        It is ready to run.
    """
    with under(str(path)):
        given = tomllib.loads(Path(path).read_text("utf-8-sig"))
        for key in given:
            check_choice("key", key, _KEYS)
        for key in _KEYS[:2]:
            if not isinstance(given.get(key), dict):
                raise ValueError(f"Give at least one table such as [{key}.NAME].")
    home = Path(data) if data else Path(path).parent
    datasets = {name: _dataset(name, table, home) for name, table in given.pop("datasets").items()}
    with under("preprocess"):
        preprocessor = steps_of(given.pop("preprocess", []))
    with under("scoring"):
        if ":" in str(given.get("scoring")):
            given["scoring"] = pkgutil.resolve_name(given["scoring"])
    return Study(datasets, folder=folder, n_jobs=n_jobs, preprocessor=preprocessor, **given)


def _dataset(name: str, table: Any, home: Path) -> StudyData:
    if isinstance(table, str):
        table = {"file" if Path(table).suffix else "bundled": table}
    with under(f"datasets.{name}"):
        table = dict(table)
    for key, value in table.items():
        with under(f"datasets.{name}.{key}"):
            check_choice("key", key, _DATA_KEYS)
            if key in _FILES:
                table[key] = _existing(home / value)
            elif key == "preprocess":
                # An empty list must still replace the study's own steps.
                table[key] = steps_of(value or "sklearn.preprocessing.FunctionTransformer")
            elif key == "label":
                table[key] = str(value)

    def chosen(keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: table[key] for key in keys if key in table}

    with under(f"datasets.{name}"):
        if len(table.keys() & {"file", "bundled", "queries"}) > 1 or ("queries" in table) != (
            "documents" in table
        ):
            raise ValueError("Give one of file, bundled, or queries with documents.")
        source = table.get("file") or tuple(chosen(_SEARCH).values()) or table.get("bundled", name)
        if "file" not in table and (idle := table.keys() & {"label", *_TUPLES, *_READING}):
            raise ValueError(f"{min(idle)} goes only with a file.")
        reading: dict[str, Any] = {
            "tuples": TupleFile(**chosen(_TUPLES)),
            "options": ReadOptions(**chosen(_READING)),
        }
        return StudyData(source, preprocessor=table.get("preprocess"), **reading | chosen(_OWN))


def _existing(path: Path) -> Path:
    if path.parent.is_dir() and not path.exists():
        names = [each.name for each in path.parent.iterdir()]
        raise ValueError(f"There is no file {path}.{did_you_mean(path.name, names)}")
    if not path.exists():
        raise ValueError(f"There is no folder {path.parent}.")
    return path
