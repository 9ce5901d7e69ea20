"""The package's own exceptions. Other bad arguments raise ValueError or TypeError."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnknownLabelError(KeyError, ValueError):
    """A label is not in the index."""

    __module__ = "l1query"

    def __str__(self) -> str:
        # KeyError would put the whole message in quotes.
        return Exception.__str__(self)


class IndexFileError(ValueError):
    """A file is damaged, truncated, too new, or not an index."""

    __module__ = "l1query"


class ImageError(ValueError):
    """An image cannot be read, or has the wrong size."""

    __module__ = "l1query"


class SolverError(ArithmeticError):
    """No route through the solver reached an answer that its dual proves."""

    __module__ = "l1query"


class SetAsideWarning(UserWarning):
    """A recogniser has left out images that would do harm."""

    __module__ = "l1query"


class ConfusionWarning(UserWarning):
    """A recogniser has labels that it cannot tell apart."""

    __module__ = "l1query"


@contextmanager
def needs_extra(extra: str, package: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into advice on what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"this needs {package}, from l1query's '{extra}' extra: "
            f'run pip install ".[{extra}]" in the l1query source folder, or pip install "{package}"'
        ) from error
