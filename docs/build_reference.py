"""Build the API reference from the docstrings, into build/reference."""

from pathlib import Path

import pdoc

MODULES = [
    "hmmkit",
    *(f"hmmkit.{name}" for name in ("emissions", "chains", "engine", "plots", "testing")),
    *(f"hmmkit.{name}" for name in ("datasets", "files", "saved")),
    *(f"hmmkit_apps.{name}" for name in ("casino", "regimes", "segmentation")),
]

pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc(*MODULES, output_directory=Path("build/reference"))
print("Open build/reference/index.html")
