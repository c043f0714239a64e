"""Rows in, verdicts out. `Detector` is the way in; docs/detection.md explains the parts."""

from pustream.detector.detector import Detector
from pustream.detector.judgement import Judgement
from pustream.detector.refit import Refit, RefitJob
from pustream.detector.schedule import TRIGGERS
from pustream.detector.snapshot import Snapshot
from pustream.detector.start import announce, load_detector
from pustream.detector.verdict import Verdict

__all__ = [
    "TRIGGERS",
    "Detector",
    "Judgement",
    "Refit",
    "RefitJob",
    "Snapshot",
    "Verdict",
    "announce",
    "load_detector",
]
