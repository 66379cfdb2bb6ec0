"""Build the API reference from the docstrings, into build/reference."""

import warnings
from importlib import import_module
from pathlib import Path

import pdoc

MODULES = [
    "hmmkit",
    *(f"hmmkit.{name}" for name in ("emissions", "chains", "engine", "plots", "testing")),
    *(f"hmmkit.{name}" for name in ("datasets", "saved")),
    *(f"hmmkit_apps.{name}" for name in ("casino", "regimes", "segmentation")),
]

# pdoc sees neither names that load lazily nor what a class inherits from a private one.
for module in map(import_module, MODULES):
    for name in getattr(module, "__all__", ()):
        setattr(module, name, value := getattr(module, name))
        for base in getattr(value, "__mro__", ())[1:]:
            if base.__module__.startswith("hmmkit") and base.__module__ not in MODULES:
                for member, definition in vars(base).items():
                    if not member.startswith("_") and member not in vars(value):
                        setattr(value, member, definition)

warnings.filterwarnings("ignore", "Cannot determine where")  # Inherited annotations.
pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc(*MODULES, output_directory=Path("build/reference"))
print("Open build/reference/index.html")
