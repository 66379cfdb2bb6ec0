"""What a package needs to write files, and to save classes of its own."""

from hmmkit.persistence.atomic import atomic_file, check_writable
from hmmkit.persistence.format import FORMAT, NewerFormatError, Saved

__all__ = ["FORMAT", "NewerFormatError", "Saved", "atomic_file", "check_writable"]
