"""Errors that reach the user as one message and an exit status, never as a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class PustreamError(Exception):
    """Something failed while running."""

    exit_status = 1


class InputError(PustreamError, ValueError):
    """The settings or an input file are wrong, so trying again will not help."""

    exit_status = 2


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional package into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra ({error.name} is missing). "
            f"In the pustream checkout, run: pip install '.[{extra}]'"
        ) from error
