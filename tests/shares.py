"""Running processes on the stand-in for a share, `share.c`."""

import functools
import subprocess
import tempfile
from pathlib import Path


@functools.cache
def _library():
    folder = tempfile.TemporaryDirectory()
    source, library = Path(__file__).with_name("share.c"), Path(folder.name, "share.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return folder, library


def on_share(monkeypatch, **settings):
    """Make the processes that start from now on see a file system with these `settings`."""
    for name, value in {"LD_PRELOAD": _library()[1], **settings}.items():
        monkeypatch.setenv(name, str(value))
