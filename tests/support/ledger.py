"""Accounts for every record sent. Each carries a serial number in a header, which its output inherits."""

from collections import Counter
from dataclasses import dataclass

import msgspec

SERIAL = "serial"


class _Identified(msgspec.Struct):
    id: str


@dataclass(frozen=True)
class Ledger:
    sent: int
    verdicts: int
    dead_letters: int
    lost: int  # records with nothing in the topic where they belong
    duplicated: int  # messages beyond a record's first
    unexpected: int  # messages for no record sent, or in the wrong topic
    unstable_ids: int  # records whose repeated verdicts have different ids

    def assert_kept(self, exactly_once=False):
        assert self.sent > 0
        assert (self.lost, self.unexpected, self.unstable_ids) == (0, 0, 0), self
        assert not (exactly_once and self.duplicated), self


def serial_of(message):
    return int(dict(message.headers())[SERIAL])


def audit(good, bad, verdicts, dead_letters):
    """`good` and `bad` are the serials that are owed a verdict and a dead letter."""
    scored, ids = Counter(), set()
    for message in verdicts:
        serial = serial_of(message)
        scored[serial] += 1
        ids.add((serial, msgspec.json.decode(message.value(), type=_Identified).id))
    rejected = Counter(map(serial_of, dead_letters))
    return Ledger(
        sent=len(good) + len(bad),
        verdicts=scored.total(),
        dead_letters=rejected.total(),
        lost=len(good - scored.keys()) + len(bad - rejected.keys()),
        duplicated=scored.total() + rejected.total() - len(scored) - len(rejected),
        unexpected=len(scored.keys() - good) + len(rejected.keys() - bad),
        unstable_ids=len(ids) - len(scored),
    )
