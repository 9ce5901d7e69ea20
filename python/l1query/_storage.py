"""A change to a stored file as a transaction, whatever the file holds."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeAlias

from . import _core

StrPath: TypeAlias = str | os.PathLike[str]
MANIFEST = "gallery.json"
"""The file that makes a folder of shards one gallery."""

# The attempts to take a lock that last about half a second.
_PATIENCE = 50


class Listener:
    """Hears how this process's transactions go. The command has one of its own."""

    def waiting(self, path: str) -> None:
        """Another writer has kept `path` for a while."""

    def committing(self) -> None:
        """The change is about to be made."""


listener = Listener()
# The descriptor of each lock that is held, by thread and file.
_held: dict[tuple[int, str], int | None] = {}


@contextmanager
def transaction(
    path: StrPath, like: Iterable[StrPath] = (), tidy: Callable[[], None] = lambda: None, *, staged: bool = False
) -> Iterator[_core.Replacement]:
    """Wait for the other writers of `path`. What the block writes replaces it, unless the block raises.

    If the file is new, it gets no more access than any of `like` has. `tidy` runs under the lock, first and last.
    A `staged` file is only a step towards a change, so the listener does not hear of its commit.
    """
    name = os.fsdecode(path)
    key = threading.get_ident(), os.path.normcase(os.path.realpath(name))
    if key in _held:
        raise RuntimeError(f"{name} is already being changed by this thread: an edit saves it when its block ends")
    with ExitStack() as cleanup:
        replacement = _wait_for(name, [os.fsdecode(other) for other in like])
        cleanup.callback(replacement.close)
        cleanup.callback(_held.pop, key, None)
        _held[key] = replacement.descriptor
        tidy()
        try:
            yield replacement
            if not staged:
                listener.committing()
            replacement.commit()
        finally:
            # An error would say that nothing has changed, or hide the one that does.
            with suppress(OSError, ValueError):
                tidy()


def _wait_for(name: str, like: list[str]) -> _core.Replacement:
    # A blocking lock would be deaf to Ctrl-C on Windows and on some shares.
    attempts = 0
    while (replacement := _core.Replacement.try_begin(name, like)) is None:
        attempts += 1
        time.sleep(min(attempts * 0.001, 0.01))
        if attempts == _PATIENCE:
            listener.waiting(name)
    return replacement


def can_replace_while_mapped() -> bool:
    """Windows refuses to replace a file that any process has mapped."""
    return os.name != "nt"


def refresh(folder: StrPath) -> None:
    """Make an NFS client see which files are in `folder` now. It trusts its cache until the folder is opened."""
    with suppress(OSError):
        os.close(os.open(folder, os.O_RDONLY))


def _let_go_in_child() -> None:
    """A child shares its parent's locks, and would keep them after the parent was killed."""
    for descriptor in _held.values():
        if descriptor is not None:
            # The number stays in use, since the lock's own object will close it.
            with open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), descriptor, inheritable=False)
    _held.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)
