"""Unpickling only what a model may hold.

joblib has no public way to restrict what it loads, so this file extends its unpickler.
"""

import pickle
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import BinaryIO
from zoneinfo import ZoneInfo

import numpy as np
from joblib.numpy_pickle import NumpyUnpickler

from hmmkit.persistence.format import NewerFormatError, Saved, blank

Trusted = bool | Iterable[Callable[..., object]]

_BY_NAME = {
    "builtins": "bool bytearray complex dict float frozenset int list range set slice str tuple",
    "collections": "Counter OrderedDict defaultdict",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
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
    "pandas": "NA NaT",
    "pandas._libs.arrays": "__pyx_unpickle_NDArrayBacked",
    "pandas._libs.internals": "_unpickle_block",
    "pandas._libs.interval": "__pyx_unpickle_IntervalMixin",
    "pandas._libs.missing": "NA",
    "pandas._libs.tslibs.nattype": "__nat_unpickle _nat_unpickle",
    "pandas._libs.tslibs.timedeltas": "_timedelta_unpickle",
    "pandas._libs.tslibs.timestamps": "_unpickle_timestamp",
    "pandas.core.indexes.base": "_new_Index",
    "pandas.core.indexes.datetimes": "_new_DatetimeIndex",
    "pandas.core.indexes.interval": "_new_IntervalIndex",
    "pandas.core.internals.managers": "BlockManager SingleBlockManager",
    "pathlib": "PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "pathlib._local": "PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "pyarrow.lib": "_restore_array chunked_array py_buffer type_for_alias",
    "pytz": "_UTC _p",
    "scipy.sparse._coo": "coo_array coo_matrix",
    "scipy.sparse._csc": "csc_array csc_matrix",
    "scipy.sparse._csr": "csr_array csr_matrix",
    "scipy.sparse._dia": "dia_array dia_matrix",
    "sklearn.metrics._classification": "accuracy_score balanced_accuracy_score cohen_kappa_score "
    "f1_score matthews_corrcoef precision_score recall_score",
    "sklearn.metrics._scorer": "_MultimetricScorer _PassthroughScorer _Scorer",
    "sklearn.model_selection._split": "GroupKFold KFold LeaveOneGroupOut LeaveOneOut "
    "PredefinedSplit ShuffleSplit StratifiedKFold TimeSeriesSplit",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "zoneinfo": "ZoneInfo",
}
# A package's classes are admitted if they derive from one of these.
_BY_KIND = {
    "sklearn": "sklearn.base:BaseEstimator",
    "pandas": "pandas:Index pandas:Series pandas:DataFrame pandas:Interval pandas:Period "
    "pandas.api.extensions:ExtensionArray pandas.api.extensions:ExtensionDtype "
    "pandas.tseries.offsets:BaseOffset",
}


class RefusedError(ValueError):
    """A file names something that is not admitted."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"it holds {name}, which hmmkit.load does not admit. If you trust the file, list that "
            "class in trusted=[...], or pass trusted=True."
        )


class Unpickler(NumpyUnpickler):
    """joblib's unpickler, which refuses what is not admitted before it runs."""

    dispatch = NumpyUnpickler.dispatch.copy()

    def __init__(self, file: BinaryIO, trusted: Trusted) -> None:
        super().__init__("", file, ensure_native_byte_order=True)
        self.trust_all, self.found_model = trusted is True, False
        given = () if isinstance(trusted, bool) else trusted
        self.trusted = {(item.__module__, item.__qualname__): item for item in given}

    def find_class(self, module: str, name: str) -> object:
        """Look up a global that the file names."""
        found: object
        if (module, name) in self.trusted:
            found = self.trusted[module, name]
        elif self.trust_all or name in _BY_NAME.get(module, "").split():
            found = super().find_class(module, name)
        elif (module, name) == ("builtins", "getattr"):
            found = _method
        elif (module, name) == (blank.__module__, blank.__name__):
            found = self._blank
        elif (found := _admitted(module, name)) is None:
            raise RefusedError(f"{module}.{name}")
        self.found_model |= isinstance(found, type) and issubclass(found, Saved)
        return found

    def _blank(self, package: str, name: str) -> object:
        self.find_class(package, name)
        return blank(package, name)

    def load_build(self) -> None:
        """Set an object's state, but never that of a class or a function."""
        if callable(target := self.stack[-2]) and hasattr(target, "__name__"):
            raise RefusedError(f"a change to {target.__name__}")
        super().load_build()

    dispatch[pickle.BUILD[0]] = load_build


def _method(owner: object, name: str) -> object:
    """Stand in for getattr, through which methods such as ``segmenter.cut`` are saved."""
    public = isinstance(owner, Saved) and not name.startswith("_")
    if not (public or (owner is ZoneInfo and name == "_unpickle")):
        raise RefusedError(f"the attribute {name!r} of a {type(owner).__name__}")
    return getattr(owner, name)


def _admitted(module: str, name: str) -> object:
    """Find a class that is admitted by its kind, importing only modules that are safe to."""
    if module in ("numpy", "numpy._core._multiarray_umath"):
        found = vars(np).get(name)
        is_scalar = isinstance(found, type) and issubclass(found, np.generic)
        return found if is_scalar or isinstance(found, np.ufunc) else None
    package, *inner = module.split(".")
    if package in _BY_KIND and not {"tests", "externals", "conftest"} & set(inner):
        bases = tuple(map(resolve_name, _BY_KIND[package].split()))
    elif module in {point.value for point in entry_points(group="hmmkit.models")}:
        bases = (Saved,)
    else:
        return None
    found = getattr(import_module(module), name, None)
    if found is None and Saved in bases:
        raise NewerFormatError(f"{module}.{name} comes from a newer release. Upgrade to open it.")
    return found if isinstance(found, type) and issubclass(found, bases) else None
