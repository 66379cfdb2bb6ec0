"""What makes an object part of the saved format."""

from collections.abc import Callable
from typing import Any, TypeVar

FORMAT = 1

Class = TypeVar("Class", bound=type)


class NewerFormatError(ValueError):
    """A model was saved by a later release of hmmkit."""


class Saved:
    """Mixin that stamps an object's pickled state with the format number.

    `hmmkit.load` admits the subclasses that are exported by hmmkit, or by a module that a package
    lists under the ``hmmkit.models`` entry point. Their attributes hold only plain data, arrays
    and other admitted objects. List it before scikit-learn's ``BaseEstimator``.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "attributes": vars(self).copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise NewerFormatError(
                f"This model was saved in format {state['format']}, which is newer than this "
                f"hmmkit's format {FORMAT}. Upgrade hmmkit to open it."
            )
        self.__dict__.update(state["attributes"])


def exported_from(module: str) -> Callable[[Class], Class]:
    """Make a class decorator that saves the class under its public import path.

    Parameters
    ----------
    module : str
        The module from which users import the class. Its source file is then free to move.

    Returns
    -------
    callable
    """

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename
