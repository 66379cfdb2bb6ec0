"""Sphinx settings for `make docs`. The source folder is the repository, so links work in both."""

import re
from pathlib import Path

from sphinx.application import Sphinx

import hmmkit

project = "hmmkit"
release = hmmkit.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]

root_doc = "README"
include_patterns = ["*.md", "docs/**", "applications/**.md", "datasets/*.md"]
exclude_patterns = ["docs/templates"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

html_theme = "furo"
html_title = project
html_show_copyright = False
html_copy_source = False
html_show_search_summary = False  # Browsers do not fetch summaries from local files.

templates_path = [str(Path(__file__).parent / "templates")]
default_role = "py:obj"
autosummary_ignore_module_all = False
autosummary_imported_members = True  # Names that load lazily count as imported.
autodoc_typehints = "none"  # The docstrings give types, with shapes.
numpydoc_show_class_members = False
suppress_warnings = ["ref.ref"]  # Inherited docstrings point into the manual of scikit-learn.
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "docs/gallery",
    "filename_pattern": ".",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
}

CONTENTS = """
```{{toctree}}
:hidden:
:glob:

{}
docs/*
docs/gallery/index
```
"""


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """List the pages in the order of the README's last links to them, and then all others."""
    if name == root_doc:
        links = re.findall(r"\]\(([\w/-]+)\.md\)", source[0])
        pages = reversed(dict.fromkeys(reversed(links)))
        source[0] += CONTENTS.format("\n".join(pages))


def setup(app: Sphinx) -> None:
    """Give the README its table of contents, which plain Markdown cannot hold."""
    app.connect("source-read", add_contents)
