"""Saving models atomically, and loading them without running a stranger's code."""

import importlib
import os
import pickle
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _detect_compressor, _validate_fileobject_and_memmap

from hmmkit.files import atomic_path
from hmmkit.saved import NewerFormatError, Saved

# Besides these, hmmkit's classes, scikit-learn's estimators and NumPy's ufuncs and scalar types.
_LISTED = {
    "builtins": "bool bytearray complex dict float frozenset int list range set slice str tuple",
    "collections": "Counter OrderedDict defaultdict",
    "datetime": "date datetime time timedelta timezone",
    "joblib.numpy_pickle": "NumpyArrayWrapper",
    "numpy": "dtype ndarray",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "numpy.ma": "MaskedArray",
    "numpy.ma.core": "MaskedArray _mareconstruct",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "scipy.sparse._coo": "coo_array coo_matrix",
    "scipy.sparse._csc": "csc_array csc_matrix",
    "scipy.sparse._dia": "dia_array dia_matrix",
    "scipy.sparse._csr": "csr_array csr_matrix",
    "sklearn.metrics._classification": "accuracy_score balanced_accuracy_score cohen_kappa_score "
    "f1_score matthews_corrcoef precision_score recall_score",
    "sklearn.metrics._scorer": "_MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._split": "GroupKFold KFold LeaveOneGroupOut LeaveOneOut "
    "PredefinedSplit ShuffleSplit StratifiedKFold TimeSeriesSplit",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
}


class _RefusedError(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"it holds {name}, which hmmkit.load does not admit. If you trust the file, list that "
            "class in trusted=[...], or pass trusted=True."
        )


def _method(owner: object, name: str) -> Any:
    """Stand in for getattr, through which a method such as ``segmenter.cut`` is saved."""
    if name.startswith("_") or not isinstance(owner, Saved):
        raise _RefusedError(f"the attribute {name!r} of a {type(owner).__name__}")
    return getattr(owner, name)


class _Unpickler(NumpyUnpickler):
    dispatch = NumpyUnpickler.dispatch.copy()

    def __init__(self, file: Any, trusted: bool | Iterable[Any]) -> None:
        super().__init__("", file, ensure_native_byte_order=True)
        self.trust_all, self.found_model = trusted is True, False
        given = () if isinstance(trusted, bool) else trusted
        self.trusted = {(item.__module__, item.__qualname__): item for item in given}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in self.trusted:
            found = self.trusted[module, name]
        elif self.trust_all or name in _LISTED.get(module, "").split():
            found = super().find_class(module, name)
        elif (module, name) == ("builtins", "getattr"):
            found = _method
        elif (found := _admitted(module, name)) is None:
            raise _RefusedError(f"{module}.{name}")
        self.found_model |= isinstance(found, type) and issubclass(found, Saved)
        return found

    def load_build(self) -> None:
        if callable(target := self.stack[-2]) and hasattr(target, "__name__"):
            raise _RefusedError(f"a change to {target.__name__}")
        super().load_build()

    dispatch[pickle.BUILD[0]] = load_build


def _admitted(module: str, name: str) -> Any:
    """Find a class that is admitted by its kind, importing only modules that are safe to."""
    if module in ("numpy", "numpy._core._multiarray_umath"):
        found = vars(np).get(name)
        is_scalar = isinstance(found, type) and issubclass(found, np.generic)
        return found if is_scalar or isinstance(found, np.ufunc) else None
    base: type
    if module.startswith("sklearn.") and not {"tests", "externals"} & set(module.split(".")):
        base = importlib.import_module("sklearn.base").BaseEstimator
    elif module in {point.value for point in entry_points(group="hmmkit.models")}:
        base = Saved
    else:
        return None
    found = getattr(sys.modules.get(module) or importlib.import_module(module), name, None)
    if found is None and base is Saved:
        raise NewerFormatError(f"{module}.{name} comes from a newer release. Upgrade to open it.")
    return found if isinstance(found, type) and issubclass(found, base) else None


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model as ``joblib.dump`` does, but whole or not at all.

    Parameters
    ----------
    model : estimator or pipeline
    path : path-like
        A suffix such as ``.gz`` compresses the file.
    """
    with atomic_path(path) as scratch:
        joblib.dump(model, scratch)


def load(path: str | os.PathLike[str], *, trusted: bool | Iterable[Any] = False) -> Any:
    """Read a model written by `save` or ``joblib.dump``.

    Parameters
    ----------
    path : path-like
    trusted : bool or list of classes and functions, default=False
        By default only hmmkit's classes, scikit-learn's estimators and plain data are admitted,
        and anything else is refused before it runs. A list admits more; True admits everything.

    Returns
    -------
    estimator or pipeline

    Raises
    ------
    ValueError
        If the file is truncated, is not an hmmkit model, comes from a newer release or holds
        something that is not admitted.
    """
    foreign = f"{path} is not an hmmkit model."
    with Path(path).open("rb") as raw:
        compression, first_byte = _detect_compressor(raw), raw.peek()[:1]
        if compression == "compat" or (compression == "not-compressed" and first_byte != b"\x80"):
            raise ValueError(foreign if first_byte else f"{path} is empty; it may be truncated.")
        try:
            with _validate_fileobject_and_memmap(raw, str(path)) as (file, _):
                unpickler = _Unpickler(file, trusted)
                model = unpickler.load()
        except (_RefusedError, NewerFormatError, ImportError) as error:
            raise ValueError(f"Cannot load {path}: {error}") from error
        except Exception as error:  # Broken bytes can raise nearly anything.
            raise ValueError(f"{path} is truncated or damaged ({error!r}).") from error
    if not (unpickler.found_model or unpickler.trust_all):
        raise ValueError(f"{foreign} It holds a {type(model).__name__}.")
    return model
