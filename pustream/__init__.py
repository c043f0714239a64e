"""Streaming outlier detection from known-good records and an unlabeled stream."""

__version__ = "0.1.0"
