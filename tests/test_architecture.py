"""Imports run one way: applications, then public hmmkit, then the engine."""

import ast
import importlib
from pathlib import Path

import pytest

from hmmkit.estimators import preprocessing
from hmmkit.persistence import unpickler

ROOT = Path(__file__).parent.parent
PUBLIC = {"hmmkit"} | {
    f"hmmkit.{name}"
    for name in ("chains", "datasets", "emissions", "engine", "plots", "saved", "testing")
}


def imports(folder):
    """Yield the file, module and name of each absolute import."""
    for path in sorted(ROOT.glob(f"{folder}/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((path, node.module, alias.name) for alias in node.names)


def test_applications_use_only_public_names():
    for path, module, name in imports("applications"):
        if module.partition(".")[0] == "hmmkit":
            assert module in PUBLIC, path
            exported = getattr(importlib.import_module(module), "__all__", [name])
            assert name is None or name in exported or f"{module}.{name}" in PUBLIC, path


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("hmmkit", ("hmmkit_apps", "hmmlearn", "dynamax", "statsmodels", "arch", "jieba")),
        ("hmmkit/engine", ("hmmkit", "sklearn", "pandas")),
        ("hmmkit/data", ("hmmkit.learning", "hmmkit.estimators", "hmmkit.analysis")),
        ("hmmkit/model", ("hmmkit.learning", "hmmkit.estimators", "hmmkit.analysis")),
        ("hmmkit/emissions", ("hmmkit.chains", "hmmkit.learning", "hmmkit.estimators")),
        ("hmmkit/chains", ("hmmkit.emissions", "hmmkit.learning", "hmmkit.estimators")),
        ("hmmkit/learning", ("hmmkit.estimators", "hmmkit.analysis")),
    ],
)
def test_lower_layers_do_not_import_higher_ones(folder, forbidden):
    for path, module, _ in imports(folder):
        assert module.startswith("hmmkit.engine") or not module.startswith(forbidden), path


def test_only_emissions_name_a_family():
    for path, module, name in imports("hmmkit"):
        if module.startswith("hmmkit.emissions") and path.parent.name not in (
            "emissions",
            "chains",
        ):
            general = module.rpartition(".")[2] in ("base", "blend", "starting")
            assert general or name == "starting" or path.name == "migrations.py", path


def test_the_private_modules_that_we_name_still_hold_what_we_expect():
    for module in preprocessing._ROW_WISE:
        importlib.import_module(module)
    for module, names in unpickler._BY_NAME.items():
        if module.startswith(("sklearn", "scipy", "joblib")):
            assert all(hasattr(importlib.import_module(module), name) for name in names.split())


def test_numbas_private_parts_are_named_in_one_file():
    files = {path.name for path, module, _ in imports("hmmkit") if module.startswith("numba.core")}
    assert files == {"jit.py"}
