"""A measurement: one aggregation over private rows, and all that is known of it before any data is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dp4sql_proxy.algebra.ir import AggregateCall, Column, Relation, Select
from dp4sql_proxy.inference.actions import Action


@dataclass(frozen=True, slots=True)
class Owned:
    """The source's rows, each beside its owner. Between neighbours, only one owner's rows differ."""

    relation: Relation  # every column of the source is still visible
    owner: tuple[Column, ...]  # GROUP BY these gives one group for each owner
    # For each protection that feels the measurement: do all of that owner's rows vanish, or may some survive?
    vanishes: Mapping[str, bool]
    # These sets of columns determine the owner, and so no value of one is shared between owners.
    private_keys: Sequence[frozenset[Column]]


@dataclass(frozen=True, slots=True)
class Measurement:
    source: Relation
    keys: tuple[Column, ...]
    calls: tuple[tuple[Column, AggregateCall], ...]  # none, for a DISTINCT
    groups: Select | None  # the public group set, a column for each key; None if ungrouped or there is none
    actions: Mapping[str, Action]  # on the source, by protection
    owned: Owned | None  # None where capping is unsound
    # The most that each protection may pay for this measurement.
    epsilon: Mapping[str, Fraction]
    delta: Fraction  # 0 if a protection that feels the measurement has been granted none
