"""Opens the file that a command writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pustream.errors import InputError, PustreamError


def check_output(path: Path, *inputs: str | None) -> None:
    """Refuses, before any work is done, a path that cannot be written or that would destroy an input."""
    for name in inputs:
        if name and path.is_file() and Path(name).exists() and path.samefile(name):
            raise InputError(f"cannot write to {path}: it is also an input")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(
            f"cannot write to {path}: {'it is a directory' if path.is_dir() else 'no such directory'}"
        )


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("wb") as file:
            yield file
    except OSError as error:
        raise PustreamError(f"cannot write to {path}: {error.strerror}") from None
