"""From the texts or the embeddings of a search to an adapter, with its scores."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.learning.learner import Learner
from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import note_of_zeros
from kcml_framework.registry import advised, preset, resolve
from kcml_framework.search.embeddings import look_like_one_encoders
from kcml_framework.search.inputs import SearchData, SearchReader
from kcml_framework.search.scoring import (
    nested_widths,
    score_given,
    score_held_out,
    settings_to_try,
)
from kcml_framework.supervision.base import Rating
from kcml_framework.supervision.held_out import ENOUGH_CASES
from kcml_framework.supervision.judgements import Judgements
from kcml_framework.supervision.matches import DEPTH
from kcml_framework.supervision.search import stack_search
from kcml_framework.support.arrays import first_copies, row_blocks
from kcml_framework.support.checks import ConflictError, check_choice
from kcml_framework.support.encoder import Encoder
from kcml_framework.support.progress import announce
from kcml_framework.support.types import PathLike
from kcml_framework.tables.formats import TableLike, table_name
from kcml_framework.tables.options import ReadOptions, as_words

# A recall below this many times that of a random ranking suggests rows that do not match.
_LIKE_CHANCE = 3


_TUNED = ("C", "temperature")


class Adapted(NamedTuple):
    """What :func:`adapt_embeddings` gives."""

    #: The map, ready to save. It changes no ranking if no gain was shown. Its ``provenance`` has
    #: the scores of leading columns as ``nested``, and those of general queries as ``general``.
    metric: Metric
    #: For each scoring, its ratings under the plain cosine and under the map: on the test queries,
    #: or else on held-out ones.
    ratings: dict[str, tuple[Rating, Rating]]
    #: Sentences on what was chosen, on smaller widths, and on anything that fell short.
    summary: list[str]


def adapt_embeddings(
    queries: TableLike,
    documents: TableLike | None = None,
    matches: PathLike | ArrayLike | None = None,
    *,
    learner: Any = None,
    encoder: PathLike | None = None,
    document_encoder: PathLike | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    cache: PathLike | None = None,
    test_matches: PathLike | ArrayLike | None = None,
    counts: bool = False,
    general: TableLike | None = None,
    general_documents: TableLike | None = None,
    general_matches: PathLike | ArrayLike | None = None,
    tune: Collection[str] | None = None,
    keep_fit: bool = False,
    query_ids: PathLike | None = None,
    document_ids: PathLike | None = None,
    query_column: str | None = None,
    document_column: str | None = None,
    query_id_column: str | None = None,
    document_id_column: str | None = None,
    options: ReadOptions | None = None,
) -> Adapted:
    """Learn a search adapter from texts or embeddings, and score it, as ``kcml adapt`` does.

    Parameters
    ----------
    queries : str, path, DataFrame or array
        An embedding or a text in each row. Alone, it is a BEIR folder, or a table with a query and
        a document in each row, and perhaps their relevance as ``label``.
    documents : str, path, DataFrame or array, default=None
        The same, for the documents.
    matches : str, path or array of shape (n_matches, 2), default=None
        Lines of a query, a document and perhaps a relevance; or TREC qrels. None matches rows
        that have the same ID, or else row i with row i.
    learner : str, estimator or callable, default=None
        None takes the usual adapter. A function is given the side that suits the data, ``"both"``
        or ``"query"``, and returns the estimator.
    encoder : str or path, default=None
        The sentence-transformers model that embeds the texts. ``Metric.export`` then writes it with
        the adapter.
    document_encoder : str or path, default=None
        The model that embedded an index, if that is another. Only queries are then mapped.
    query_prompt : str, default=None
        What goes before each query. None takes the model's own.
    document_prompt : str, default=None
        The same, for the documents.
    cache : str or path, default=None
        The folder that keeps embeddings for the next run. None takes ``~/.cache/kcml``.
    test_matches : str, path or array of shape (n_matches, 2), default=None
        The matches of other queries, which are scored and decide nothing. A BEIR folder brings its
        own.
    counts : bool, default=False
        Whether the last cell of a match is a weight, such as its clicks, and not a relevance.
    general : str, path, DataFrame or array, default=None
        Like ``queries``, for a search of another kind, on which to measure what the adapter
        forgets.
    general_documents : str, path, DataFrame or array, default=None
        Like ``documents``, for that search.
    general_matches : str, path or array of shape (n_matches, 2), default=None
        Like ``matches``, for that search.
    tune : str or list of str, default=None
        Which of ``"C"`` and ``"temperature"`` to choose on held-out queries, if there are 400
        queries. None chooses both, unless a ``learner`` is given.
    keep_fit : bool, default=False
        Keep the fit even if held-out queries show no gain.
    query_ids : str or path, default=None
        A file with the ID of each query on a line.
    document_ids : str or path, default=None
        The same, for the documents.
    query_column : str, default=None
        The table's column of vectors or texts, if it has several.
    document_column : str, default=None
        The same, for the documents.
    query_id_column : str, default=None
        The table's column of IDs, if several could be that.
    document_id_column : str, default=None
        The same, for the documents.
    options : ReadOptions, default=None
        How to read the tables of queries and documents. None works that out from their contents.
        Its ``group`` is a column of the queries, such as their article, to hold out whole.

    Returns
    -------
    Adapted
        The ``metric``, and its ``ratings``. If held-out queries show no gain, the metric changes no
        ranking.
    """
    tuned = (_TUNED if learner is None else ()) if tune is None else as_words(tune)
    for name in tuned:
        check_choice("parameter to tune", name, _TUNED)
    if general is None and not (general_documents is None and general_matches is None):
        raise ConflictError("`general_documents` and `general_matches` go with `general`.")
    prompts = (query_prompt, document_prompt)
    columns = (query_column, document_column)
    encoders = _encoders(encoder, document_encoder, prompts, _learner(learner, "query").device)
    id_columns = query_id_column, document_id_column
    reader = SearchReader(columns, id_columns, counts, encoders, cache, options or ReadOptions())
    data = reader.read(queries, documents, matches, test_matches, (query_ids, document_ids))
    other = (
        None
        if general is None
        else replace(reader, counts=False).read(general, general_documents, general_matches)
    )
    size = data.queries.X.shape[1]
    apart = bool(encoders and encoders[0].name != encoders[1].name)
    widths = size, data.documents.X.shape[1]
    meant = apart or _learner(learner, "both")._takes_any_widths()
    if look_like_one_encoders(*widths) and not meant:
        raise ValueError(
            f"The queries have {size} columns and the documents {widths[1]}, which looks like a "
            'stray column. Remove it or, if they do come from two encoders, use `side="query"`.'
        )
    learner = _learner(learner, "query" if apart or widths[0] != widths[1] else "both")
    if apart and not learner._takes_any_widths():
        raise ValueError('With `document_encoder`, only queries can be mapped. Use `side="query"`.')
    adapted, nested = _adapted(learner, data, tuned, keep_fit or apart)
    metric, ratings, summary = adapted
    made = metric.provenance | {"data": table_name(queries), "held_out": _values(ratings)}
    if data.tested:
        summary[:0] = [_change("On held-out training queries, nDCG@10 went", *ratings["ndcg"])]
        scored = score_given(metric, data, data.tested, list(nested))
        ratings = scored.ratings()
        nested = scored.nested()
        made["test"] = _values(ratings)
        summary += _overlap(data, data.tested)
    if nested:
        made["nested"] = _values(nested)
        listed = ", ".join(f"{width}: {after.value:.1%}" for width, (_, after) in nested.items())
        summary.append(f"nDCG@10 of the first columns alone, at unit length again: {listed}.")
    if other:
        forgot = score_given(metric, other, other.tested or other.judged, ()).ratings()
        made["general"] = _values(forgot)
        before, after = forgot["ndcg"]
        summary.append(
            _change(f"On {np.size(after.cases):,} general queries, nDCG@10 went", before, after)
        )
        if before.beats(after):
            summary.append("The adapter forgets. A smaller `C` forgets less, and gains less.")
    if encoders:
        made["encoders"] = {each.role: each.record() for each in encoders}
    # With these, such tables are read by their names, and their IDs are carried through.
    encoding, second = (
        each.encoding.to_dict() if each.encoding else None
        for each in (data.queries, data.documents)
    )
    made |= {"documents_encoding": second} if second else {}
    encoding = encoding or (second if size == data.documents.X.shape[1] else None)
    return Adapted(replace(metric, provenance=made, encoding=encoding), ratings, summary)


def _encoders(
    name: PathLike | None,
    other: PathLike | None,
    prompts: tuple[str | None, str | None],
    device: Any,
) -> tuple[Encoder, Encoder] | None:
    if name is None:
        if (other, *prompts) != (None, None, None):
            raise ValueError("`document_encoder` and the prompts go with `encoder`. Name that too.")
        return None
    device = None if device in (None, "dask") else str(device)
    asking = Encoder.load(name, "query", prompts[0], device)
    return asking, Encoder.load(other or name, "document", prompts[1], device, asking)


def _learner(given: Any, side: str) -> Learner:
    if given is None:
        given = resolve("method", preset("search")[0]).set_params(side=side)
    learner = given(side) if callable(given) else resolve("method", given)
    if not isinstance(learner, Learner):
        raise ValueError(
            f"`learner` must be one method, such as {advised('search')}, and not {learner!r}."
        )
    return learner


def _adapted(
    learner: Any, data: SearchData, tuned: Collection[str], keep: bool
) -> tuple[Adapted, dict[int, tuple[Rating, Rating]]]:
    """Choose the settings and fit. Also return the held-out ratings of leading columns."""
    one_sided = learner._takes_any_widths()
    X, matches = stack_search(data.queries.X, data.documents.X, data.judged, None, None, one_sided)
    size = X.shape[1]
    documents = data.documents.X
    zeros = sum(
        int((~np.asarray(documents[block]).any(axis=1)).sum()) for block in row_blocks(documents)
    )
    announce(*note_of_zeros(zeros))
    tried = settings_to_try(learner, matches, size, tuned)
    scored, chosen = score_held_out(
        learner, X, matches, data.queries.groups, tried, nested_widths(learner, size)
    )
    ratings = scored.ratings()
    summary = []
    if tried[1:]:
        named = ", ".join(f"{name}={value:g}" for name, value in chosen.items())
        summary.append(f"Held-out queries chose {named}.")
    before, after = ratings["ndcg"]
    resized = bool(matches.widths[0]) or (learner.n_components or size) < size
    gained = after.beats(before)
    if matches.widths[0] and before.beats(after) and not keep:
        raise ValueError(
            f"The queries have {matches.widths[0]} columns and the documents {matches.widths[1]}. "
            f"The columns that both have score {before.value:.1%} as they are, and "
            f"{after.value:.1%} under a map, so the others look stray. Remove those, or keep the "
            "map with `keep_fit=True`."
        )
    if fitted := gained or keep or resized:
        del X
        metric = (
            learner.set_params(**chosen).fit_search(data.queries.X, documents, data.judged).metric_
        )
    else:
        plain = np.eye(size), np.ones(size), np.zeros(size)
        side = "query" if one_sided else "both"
        metric = Metric(*plain, normalize=True, side=side, provenance={"method": "identity"})
    if not gained:
        summary.append(_no_gain(before, after, fitted))
        if ratings["recall"][1].value < _LIKE_CHANCE * DEPTH / matches.n_documents < 1:
            meant = (
                "`matches` is right" if data.listed else "row i matches row i, or give `matches`"
            )
            summary.append(f"These scores are little better than chance. Check that {meant}.")
    return Adapted(metric, ratings, summary), scored.nested() if fitted else {}


def _no_gain(before: Rating, after: Rating, kept: bool) -> str:
    """Tell a gain that is too small to matter from one that too few queries could not show."""
    gain, error = after.over(before)
    count = int(np.size(after.cases))
    if count < ENOUGH_CASES and (gain or error) and not before.beats(after):
        verdict = f"{count} queries are too few to tell whether the fit gains"
    else:
        verdict = "There was nothing to gain beyond the noise"
    if kept:
        return f"{verdict}. The fit is kept all the same."
    return f"{verdict}, so the model changes no ranking. `keep_fit=True` keeps the fit."


def _overlap(data: SearchData, tests: Judgements) -> list[str]:
    """Say how many test queries were learned from, if any."""
    copies = first_copies(np.asarray(data.queries.X))
    trained, tested = (np.unique(copies[each.pairs[:, 0]]) for each in (data.judged, tests))
    count = int(np.isin(tested, trained).sum())
    return (
        [f"{count:,} of the test queries are also training queries, which flatters their scores."]
        if count
        else []
    )


def _change(opening: str, before: Rating, after: Rating) -> str:
    both = f"from {before.value:.1%} to {after.value:.1%}"
    return f"{opening} {both} ({after.points_over(before)} points)."


def _values(ratings: Mapping[Any, tuple[Rating, Rating]]) -> dict[str, list[float]]:
    return {str(name): [each.value for each in both] for name, both in ratings.items()}
