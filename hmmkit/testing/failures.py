"""How the checks fail."""

from collections.abc import Iterator
from contextlib import contextmanager


def require(condition: object, message: str) -> None:
    """Fail with a message, even under ``python -O``."""
    if not condition:
        raise AssertionError(message)


@contextmanager
def doing(what: str) -> Iterator[None]:
    """Turn a plugin's exception into a failure that says what was being done."""
    try:
        yield
    except AssertionError:
        raise
    except Exception as error:
        raise AssertionError(f"{what} raised {type(error).__name__}: {error}") from error
