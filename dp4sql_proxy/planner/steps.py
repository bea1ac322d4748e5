"""A step releases one aggregation. All the steps of a query share its ε."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dp4sql_proxy.algebra.ir import Aggregate, Column, Given, Relation
from dp4sql_proxy.algebra.printing import Printer
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.algebra.walk import columns_of, given_names, map_call, scans, substitute
from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.planner.estimator import Estimator, prepare
from dp4sql_proxy.planner.fan_out import Work, work
from dp4sql_proxy.planner.hardening import Dialect
from dp4sql_proxy.planner.measurement import Measurement
from dp4sql_proxy.planner.measuring import measurement_of
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.policy.types import FLOAT8

MAX_STEPS = 64


@dataclass(frozen=True, slots=True)
class Subject:
    """What is aggregated, in a form that does not depend on the query's wording."""

    rows_and_keys: str  # as SQL
    inputs: tuple[str, ...]  # the earlier releases that it reads


@dataclass(frozen=True, slots=True)
class Step:
    subject: Subject
    calls: tuple[str, ...]  # the measurement's, as SQL
    asked: frozenset[str]  # those that the query itself wrote
    # The Givens that stand for the release. Each holds the keys, then a value and a margin for these calls.
    outputs: Mapping[str, tuple[str, ...]]
    measurement: Measurement
    estimator: Estimator
    work: Work

    @property
    def name(self) -> str:
        return next(iter(self.outputs))

    @property
    def aggregate(self) -> Aggregate:
        return Aggregate(self.measurement.source, self.measurement.keys, self.measurement.calls)

    @property
    def tables(self) -> frozenset[TableName]:
        """All that it may read. Owners and groups can come from tables that the query does not name."""
        measurement = self.measurement
        others = filter(None, [measurement.owned, measurement.groups, *self.work.probes])
        return frozenset(scan.table for scan in scans(measurement.source, *(o.relation for o in others)))


class Steps:
    def __init__(self, policy: Policy, settings: Settings, dialect: Dialect) -> None:
        self.margins: dict[Column, Column] = {}  # the margin's column, for each released one
        self._policy = policy
        self._settings = settings
        self._dialect = dialect
        self._steps: dict[tuple[Subject, tuple[str, ...]], Step] = {}

    def release(self, aggregate: Aggregate, unasked: int = 0) -> Given:
        """Stands in for the aggregation, whose last `unasked` calls are the planner's own."""
        printer = Printer(self._policy.tables)
        rows = printer.query(aggregate.input, frozenset(columns_of(aggregate.input)))
        subject = Subject(f"{rows} GROUP BY {printer.exprs(aggregate.keys)}", given_names(aggregate.input))
        calls = tuple(printer.call(call) for _, call in aggregate.calls)
        if (subject, calls) not in self._steps:
            # Some steps are tried and then not needed, so this only saves planning what is far too many.
            _check_count(len({subject for subject, _ in self._steps}) // 2)
            outputs = {f"release {len(self._steps) + 1}": calls}
            asked = frozenset(calls[: len(calls) - unasked])
            self._steps[subject, calls] = self._step(aggregate, subject, calls, asked, outputs)
        pairs = [(c, self.margins.setdefault(c, Column("margin", FLOAT8))) for c, _ in aggregate.calls]
        columns = (*aggregate.keys, *(column for pair in pairs for column in pair))
        return Given(self._steps[subject, calls].name, columns, aggregate.keys)

    def chooses_groups(self, relation: Relation) -> bool:
        """Whether a release that the relation reads leaves out its small groups."""
        read = (step.measurement for step in self._steps.values() if step.name in given_names(relation))
        return any(measurement.keys and measurement.groups is None for measurement in read)

    def needed_by(self, relation: Relation) -> tuple[Step, ...]:
        """The steps that the relation rests on, in the order to run them, each with its share of ε and δ."""
        wanted = set(given_names(relation))
        for step in reversed(self._steps.values()):
            wanted.update(step.subject.inputs if step.name in wanted else ())
        alike: dict[Subject, list[Step]] = {}
        for step in self._steps.values():
            if step.name in wanted:
                alike.setdefault(step.subject, []).append(step)
        _check_count(len(alike))
        steps = [self._merged(group) if len(group) > 1 else group[0] for group in alike.values()]
        return tuple(steps) if len(steps) == 1 else tuple(self._with_share(step, steps) for step in steps)

    def _step(
        self,
        aggregate: Aggregate,
        subject: Subject,
        calls: tuple[str, ...],
        asked: frozenset[str],
        outputs: Mapping[str, tuple[str, ...]],
    ) -> Step:
        measurement = measurement_of(aggregate, self._policy, self._settings, self._dialect)
        estimator = prepare(measurement, self._policy, self._settings.route)
        cost = work(aggregate, self._policy)
        return Step(subject, calls, asked, outputs, measurement, estimator, cost)

    def _merged(self, steps: Sequence[Step]) -> Step:
        """One release for all the aggregates of the same groups, so that all uses of a value agree."""
        first, calls = steps[0].aggregate, {}
        for step in steps:
            same = dict(zip(columns_of(step.measurement.source), columns_of(first.input), strict=True))
            for text, (column, call) in zip(step.calls, step.measurement.calls, strict=True):
                calls[text] = (column, map_call(call, partial(substitute, replacements=same)))
        asked = frozenset(text for step in steps for text in step.asked)
        outputs = {step.name: step.calls for step in steps}
        return self._step(
            replace(first, calls=tuple(calls.values())), steps[0].subject, tuple(calls), asked, outputs
        )

    def _with_share(self, step: Step, steps: Sequence[Step]) -> Step:
        costs, whole = [other.estimator.cost for other in steps], step.measurement
        payers = {p: max(1, sum(cost[p].epsilon > 0 for cost in costs)) for p in whole.epsilon}
        choosers = max(1, sum(any(c.delta for c in cost.values()) for cost in costs))
        epsilon = {p: most / payers[p] for p, most in whole.epsilon.items()}
        share = replace(whole, epsilon=epsilon, delta=whole.delta / choosers)
        return replace(step, measurement=share, estimator=prepare(share, self._policy, self._settings.route))


def _check_count(releases: int) -> None:
    if releases > MAX_STEPS:
        raise LimitExceeded(
            f"the query needs more than {MAX_STEPS} separate releases", "Use GROUP BY or FILTER."
        )
