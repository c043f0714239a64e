"""Streaming outlier detection from known-good records and an unlabeled stream.

The public API is the names here and those in `pustream.pu`. They load on first use, so that the command
starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pustream.pu.classifier import PUClassifier
    from pustream.river_detector import PUAnomalyDetector

__all__ = ["PUAnomalyDetector", "PUClassifier"]
__version__ = "0.1.0"

_MODULES = {"PUAnomalyDetector": "pustream.river_detector", "PUClassifier": "pustream.pu.classifier"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
