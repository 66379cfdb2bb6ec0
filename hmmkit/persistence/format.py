"""What makes an object part of the saved format."""

import sys
from functools import cache, cached_property
from importlib import import_module
from typing import Any, SupportsIndex

FORMAT = 2

Attributes = dict[str, Any]


class NewerFormatError(ValueError):
    """A model was saved by a later release of hmmkit."""


class Saved:
    """Mixin that saves an object's attributes under a format number, without cached properties.

    `hmmkit.load` admits the subclasses that are exported by hmmkit, or by a module that a package
    lists under the ``hmmkit.models`` entry point. Their attributes hold only plain data, arrays
    and other admitted objects. List it before scikit-learn's ``BaseEstimator``.
    """

    def migrate(self, attributes: Attributes, version: int) -> Attributes:
        """Convert the attributes that an older format saved.

        By default those of hmmkit's own classes are converted, and any others stay as they are.

        Parameters
        ----------
        attributes : dict
        version : int
            The format in which they were saved.

        Returns
        -------
        dict
        """
        return dict(import_module("hmmkit.persistence.migrations").from_format_1(self, attributes))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        kind: type = type(self)
        if (package := _exporter(kind)) is None:
            return super().__reduce_ex__(protocol)
        return blank, (package, kind.__name__), self.__getstate__()

    def __getstate__(self) -> Attributes:
        kind = type(self)
        kept = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        return {"format": FORMAT, "attributes": kept}

    def __setstate__(self, state: Attributes) -> None:
        version, attributes = state["format"], state["attributes"]
        if version > FORMAT:
            raise NewerFormatError(
                f"This model was saved in format {version}, which is newer than this hmmkit's "
                f"format {FORMAT}. Upgrade hmmkit to open it."
            )
        self.__dict__.update(attributes if version == FORMAT else self.migrate(attributes, version))


def blank(package: str, name: str) -> object:
    """Make an empty instance of a class. Saved files call this, so it must not move."""
    return object.__new__(getattr(import_module(package), name))


@cache
def _exporter(kind: type) -> str | None:
    """Find where users import one of our classes, so that its source file is free to move."""
    parts = kind.__module__.split(".")
    if parts[0] not in ("hmmkit", "hmmkit_apps"):
        return None
    packages = (".".join(parts[:depth]) for depth in range(1, len(parts)))
    return next((p for p in packages if getattr(sys.modules[p], kind.__name__, None) is kind), None)
