"""Run the ``python`` and ``console`` blocks of the README and of every Markdown page.

Each page gets a process of its own, in a temporary folder that holds ``wine.csv``. Its blocks run
in order, and the Python ones share their names. In a console block the lines that start with
``$ `` are commands, and the others are output, which is not compared. ``sh`` blocks are not run.
A table's cell that is just ``MetricLearner(...)`` must converge on the page's X and y.

To try one page: ``python docs/_ext/run_blocks.py PAGE.md``.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from markdown_it import MarkdownIt

_SECONDS_PER_PAGE = 900
_LINES_OF_A_FAILURE = 30


class Block(NamedTuple):
    language: str
    code: str
    #: The number of lines above the code in its page.
    offset: int


def blocks_of(text: str, offset: int = 0) -> Iterator[Block]:
    """Yield the blocks to run, with those inside directives such as ``{note}``."""
    for token in MarkdownIt().enable("table").parse(text):
        if token.type == "inline" and re.fullmatch(r"`MetricLearner\([^`]*`", token.content):
            code = f"assert {token.content.strip('`')}.fit(X, y).solution_.converged\n"
            yield Block("python", code, offset + token.map[0])
        if token.type == "fence":
            language, start = token.info.strip().partition(" ")[0], offset + token.map[0] + 1
            if language in ("python", "console"):
                yield Block(language, token.content, start)
            elif language.startswith("{"):
                yield from blocks_of(token.content, start)


def run_page(page: Path) -> None:
    """Run a page's blocks in this process, and raise at the first that fails."""
    from sklearn.datasets import load_wine

    # As __main__, so that a class defined in a block can be pickled.
    script = sys.modules["__main__"] = ModuleType("__main__")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["MPLBACKEND"] = "agg"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        wine = load_wine(as_frame=True)
        wine.data.assign(cultivar=wine.target_names[wine.target]).to_csv("wine.csv", index=False)
        for language, code, offset in blocks_of(page.read_text(encoding="utf-8")):
            if language == "python":
                exec(compile("\n" * offset + code, page, "exec"), vars(script))
                continue
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("$ "):
                    subprocess.run(line.removeprefix("$ "), shell=True, check=True)


def _run_pages(app, env) -> None:
    from sphinx.util import logging

    logger = logging.getLogger(__name__)
    sources = [Path(env.doc2path(name)) for name in sorted(env.found_docs)]
    for page in (Path(app.srcdir).parent / "README.md", *sources):
        if page.suffix != ".md" or not any(blocks_of(page.read_text(encoding="utf-8"))):
            continue
        logger.info("running the code blocks of %s", page.name)
        done = subprocess.run(
            [sys.executable, "-u", __file__, page],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_SECONDS_PER_PAGE,
        )
        if done.returncode:
            tail = "\n".join(done.stdout.splitlines()[-_LINES_OF_A_FAILURE:])
            logger.error("A code block of %s failed:\n%s", page, tail)
            app.statuscode = 1


def setup(app) -> dict[str, bool]:
    app.connect("env-updated", _run_pages)
    return {"parallel_read_safe": True}


if __name__ == "__main__":
    run_page(Path(sys.argv[1]).resolve())
