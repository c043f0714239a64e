"""Notices when normal traffic itself has moved away from the inliers."""

import logging

import numpy as np

from pustream.arrays import Floats
from pustream.detector.reasons import Explainer, in_user_units, usual_value
from pustream.detector.reference import NOVELTY, OVERSHOOT, Reference
from pustream.detector.window import Window

log = logging.getLogger(__name__)

_CHECK_EVERY = 100
# Bounds on the share of recent records that are like the inliers. The gap keeps the state from flapping.
_STALE_BELOW, _FRESH_ABOVE = 0.25, 0.5
_LEAST_UNUSUAL = 0.25
_MOST_NAMED = 5


class Staleness:
    """`fields` names the fields that moved, and is empty while the inliers still fit the stream."""

    def __init__(self, reference: Reference, explainer: Explainer, *, show_values: bool) -> None:
        self.fields: tuple[str, ...] = ()
        self._reference, self._explainer, self._show_values = reference, explainer, show_values
        novelty = reference.positives[:, NOVELTY]
        self._middle, self._high = np.quantile(novelty, [0.5, 0.95])
        self._share_below_middle = np.mean(novelty <= self._middle)
        self._unchecked = 0

    def observe(self, window: Window, joined: int) -> None:
        self._unchecked += joined
        if self._unchecked < _CHECK_EVERY:
            return
        self._unchecked = 0
        recent = window.recent()
        novelty = np.where(recent.features[:, OVERSHOOT] > 1, np.inf, recent.features[:, NOVELTY])
        familiar = np.mean(novelty <= self._middle) / self._share_below_middle
        unusual = np.mean(novelty > self._high)
        if self.fields and (familiar > _FRESH_ABOVE or unusual < _LEAST_UNUSUAL / 2):
            self.fields = ()
            log.info("The stream is like the inliers again")
        elif not self.fields and familiar < _STALE_BELOW and unusual > _LEAST_UNUSUAL:
            self._name_fields(recent.rows)

    def _name_fields(self, rows: Floats) -> None:
        blame = self._explainer.weights(rows, *self._reference.measure(rows)).mean(axis=0)
        moved = [i for i in np.argsort(-blame, kind="stable")[:_MOST_NAMED] if blame[i] >= blame.max() / 3]
        self.fields = tuple(self._reference.columns[index].name for index in moved)
        log.warning(
            "The reference is stale: most recent records are unlike the inliers. Fields that moved: %s. "
            "They are still flagged, as this may be an attack; if it is the new normal, replace the inliers",
            ", ".join(self._describe(index, rows) for index in moved),
        )

    def _describe(self, index: int, rows: Floats) -> str:
        column = self._reference.columns[index]
        if not self._show_values:
            return column.name
        was, now = float(self._explainer.usual[index]), usual_value(column, rows[:, index])
        if column.kind == "category" and now >= len(column.levels):
            return f"{column.name} (now rare or new values)"
        was_text, now_text = (_text(in_user_units(column, value)) for value in (was, now))
        return f"{column.name} (typically {was_text}, now {now_text})"


def _text(value: float | str | None) -> str:
    return "missing" if value is None else f"{value:.4g}" if isinstance(value, float) else repr(value)
