"""Embedding texts with sentence-transformers, and keeping the embeddings on disk."""

import functools
import hashlib
import importlib
import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from kcml_framework.support.arrays import blocks, unit_rows
from kcml_framework.support.checks import import_extra
from kcml_framework.support.files import replacing
from kcml_framework.support.progress import report_progress
from kcml_framework.support.types import Labels, Matrix, PathLike, Vector

# The names of a model's own prompts, in the order in which its library looks for them.
_PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}
# Texts are embedded and kept this many at a time, so that a run that is stopped loses little.
_CHUNK = 512
# A name does not fix a model's weights, so a model is known by what it makes of this text. It is
# long, so that a change of the longest input shows too.
_PROBE = " ".join(f"Line {number} of a text that tells encoders apart." for number in range(60))
_PROBE_COLUMNS = 32
# Two devices give a probe's columns this nearly alike, or to this many of the model's roundings.
_PROBE_ROUNDING = 1e-3
_ROUNDINGS = 2


def import_encoders(module: str = "") -> Any:
    """Import sentence-transformers, or one of its modules."""
    import_extra("sentence_transformers", "sentence-transformers", "An encoder of texts")
    return importlib.import_module(f"sentence_transformers{module}")


@dataclass(frozen=True, eq=False)
class Encoder:
    """A model, as it embeds either queries or documents."""

    name: str
    role: str
    prompt: str
    model: Any

    @classmethod
    def load(
        cls,
        name: PathLike,
        role: str,
        prompt: str | None,
        device: str | None,
        loaded: "Encoder | None" = None,
        revision: str | None = None,
    ) -> Self:
        """Load a model by its name on the hub or its folder. With no prompt, it has its own.

        If it is the one that is ``loaded`` already, the two share it.
        """
        name = str(Path(name).resolve() if Path(name).is_dir() else name)
        shared = loaded and loaded.name == name and loaded.model
        library = import_encoders()
        model = shared or library.SentenceTransformer(name, device=device, revision=revision)
        # The library gives every model an empty prompt for documents, beside any for passages.
        own = next(filter(None, map(model.prompts.get, _PROMPT_NAMES[role])), "")
        return cls(name, role, own if prompt is None else prompt, model)

    @classmethod
    def recorded(cls, record: dict[str, Any], loaded: "Encoder | None" = None) -> Self:
        """Load the model of a :meth:`record`, and refuse one that has changed since."""
        given = record["name"], record["role"], record["prompt"]
        encoder = cls.load(*given, "cpu", loaded, record.get("revision"))
        changed = any(record.get(name, now) != now for name, now in encoder._facts.items())
        if changed or not encoder._gives(np.array(record["probe"])):
            raise ValueError(
                f"The encoder {encoder.name} no longer gives the embeddings that the adapter was "
                "learned on. Restore it, or adapt it again."
            )
        return encoder

    def record(self) -> dict[str, Any]:
        """Return what a model file keeps of it."""
        hub = self.model.model_card_data
        return {
            "name": self.name,
            "role": self.role,
            "prompt": self.prompt,
            "revision": None if Path(self.name).is_dir() else hub.base_model_revision,
            "probe": self._probe.tolist(),
            **self._facts,
        }

    def embed(self, texts: Labels, cache: PathLike | None) -> Matrix:
        """Return the texts' embeddings. Equal texts get equal ones."""
        numbers: dict[str, int] = {}
        places = [numbers.setdefault(text, len(numbers)) for text in texts]
        distinct = list(numbers)
        folder = Path(cache or Path.home() / ".cache" / "kcml")
        folder.mkdir(parents=True, exist_ok=True)
        chunks = [distinct[block] for block in blocks(len(distinct), _CHUNK)]
        shown = report_progress(f"Embedding {len(distinct):,} texts", chunks, len(chunks))
        return np.vstack([self._kept(chunk, folder) for chunk in shown])[places]

    def _kept(self, texts: list[str], folder: Path) -> Matrix:
        key = json.dumps([self.name, self.role, self.prompt, self._facts, texts]).encode()
        path = folder / f"{hashlib.sha256(key).hexdigest()}.npz"
        with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as kept:
            if self._gives(kept["probe"]):
                return kept["X"]
        X = self._embedded(texts)
        with replacing(path) as stream:
            np.savez(stream, X=X, probe=self._probe)
        return X

    def _embedded(self, texts: list[str]) -> Matrix:
        encode = getattr(self.model, f"encode_{self.role}")
        return np.asarray(encode(texts, prompt=self.prompt, show_progress_bar=False), np.float32)

    @functools.cached_property
    def _probe(self) -> Vector:
        return np.ravel(unit_rows(self._embedded([_PROBE])[:, :_PROBE_COLUMNS]))

    @functools.cached_property
    def _facts(self) -> dict[str, int]:
        """What a probe cannot show: the width, and changes of the weights within its rounding."""
        import torch

        checksum = 0
        for weights in self.model.parameters():
            checksum = zlib.crc32(
                weights.detach().cpu().flatten().view(torch.uint8).numpy(), checksum
            )
        return {"width": self.model.get_embedding_dimension(), "checksum": checksum}

    def _gives(self, probe: Vector) -> bool:
        import torch

        rounding = max(_PROBE_ROUNDING, _ROUNDINGS * torch.finfo(self.model.dtype).eps)
        return probe.shape == self._probe.shape and np.allclose(probe, self._probe, 0, rounding)
