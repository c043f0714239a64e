"""Bytes and files -> records -> rows of numbers, in the user's own units.

`decoders` (Kafka values) and `files` make records. `inference` works out a `Schema` from the inliers,
and the schema turns any later record into a row.
"""

from pustream.records.decoders import RegistryUnavailable, make_decoder
from pustream.records.fields import Column
from pustream.records.files import read_records
from pustream.records.filtering import FieldFilter, pop_field
from pustream.records.inference import FieldNote
from pustream.records.inliers import Inliers, inliers_from_records, load_inliers
from pustream.records.record import REASONS, Record, Rejection
from pustream.records.schema import Encoded, Schema
from pustream.records.watch import MissingFieldWatch

__all__ = [
    "REASONS",
    "Column",
    "Encoded",
    "FieldFilter",
    "FieldNote",
    "Inliers",
    "MissingFieldWatch",
    "Record",
    "RegistryUnavailable",
    "Rejection",
    "Schema",
    "inliers_from_records",
    "load_inliers",
    "make_decoder",
    "pop_field",
    "read_records",
]
