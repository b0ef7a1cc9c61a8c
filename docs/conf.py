"""The documentation site. Building it runs every example and every code block."""

import logging
import sys
from importlib.metadata import version as installed_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

# The theme's syntax colours turn on INFO logging for every library when they are imported.
logging.getLogger("kcml").setLevel(logging.WARNING)

project = "KCML"
release = installed_version("kcml")

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_click",
    "sphinx_gallery.gen_gallery",
    "generated_pages",
    "run_blocks",
]
# The tables in generated/ are included by other pages.
exclude_patterns = ["_build", "generated/*.txt"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True

sphinx_gallery_conf = {
    "examples_dirs": ["../examples/tutorials", "../examples/gallery"],
    "gallery_dirs": ["tutorials", "gallery"],
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    # An example whose text is the same must still run against the code as it is now.
    "run_stale_examples": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
    "capture_repr": (),
}

html_theme = "furo"
html_title = "KCML"
html_show_copyright = False
