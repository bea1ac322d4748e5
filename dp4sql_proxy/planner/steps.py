"""A step releases one aggregation. All the steps of a query share its ε."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from dp4sql_proxy.algebra.build import as_columns
from dp4sql_proxy.algebra.ir import Aggregate, Column, Given, Limit, Relation, Select
from dp4sql_proxy.algebra.printing import Printer
from dp4sql_proxy.algebra.query import Settings
from dp4sql_proxy.algebra.walk import expressions, nodes, reads
from dp4sql_proxy.errors import LimitExceeded, WouldReveal
from dp4sql_proxy.inference.facts import facts
from dp4sql_proxy.inference.rules import actions, effects, is_public
from dp4sql_proxy.planner.estimator import Estimator, prepare
from dp4sql_proxy.planner.fan_out import Work, work
from dp4sql_proxy.planner.groups import MAX_GROUPS, public_groups
from dp4sql_proxy.planner.hardening import harden
from dp4sql_proxy.planner.measurement import Measurement
from dp4sql_proxy.planner.owners import owned
from dp4sql_proxy.planner.ties import in_total_order
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.types import FLOAT8

MAX_STEPS = 64


@dataclass(frozen=True, slots=True)
class Step:
    """Its released rows hold the keys, and then a value and a margin for each call in `layout`."""

    name: str  # of the Given that stands for those rows
    measurement: Measurement
    estimator: Estimator
    layout: tuple[int, ...]  # the calls in an order that does not depend on the query's wording
    signature: str  # equal for two steps that measure the same thing from the same `inputs`
    inputs: tuple[str, ...]  # the earlier steps that it reads
    asked: int  # how many of the calls the query itself wrote
    work: Work


class Steps:
    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.margins: dict[Column, Column] = {}  # the margin's column, for each released one
        self._policy = policy
        self._settings = settings
        self._steps: dict[tuple[str, tuple[str, ...]], Step] = {}

    def release(self, aggregate: Aggregate, unasked: int = 0) -> Given:
        """Stands in for the aggregation. The same one, however often it is written, is released once."""
        printer = Printer(self._policy.tables)
        source = printer.query(aggregate.input, reads(*expressions(aggregate)))
        calls = [printer.call(call) for _, call in aggregate.calls]
        layout = tuple(sorted(range(len(calls)), key=calls.__getitem__))
        signature = "\n".join([source, printer.exprs(aggregate.keys), *sorted(calls)])
        inputs = _given_names(aggregate.input)
        if (signature, inputs) not in self._steps:
            measurement = self._measurement(aggregate)
            estimator = prepare(measurement, self._policy, self._settings.route)
            cost = work(aggregate.input, reads(*expressions(aggregate)), self._policy)
            name, asked = f"release {len(self._steps) + 1}", len(calls) - unasked
            self._steps[signature, inputs] = Step(
                name, measurement, estimator, layout, signature, inputs, asked, cost
            )
        values = [aggregate.calls[i][0] for i in layout]
        pairs = [(value, self.margins.setdefault(value, Column("margin", FLOAT8))) for value in values]
        columns = (*aggregate.keys, *(column for pair in pairs for column in pair))
        return Given(self._steps[signature, inputs].name, columns, aggregate.keys)

    def needed_by(self, relation: Relation) -> tuple[Step, ...]:
        """The steps that the relation rests on, in the order to run them, each with its share of ε and δ."""
        wanted, steps = set(_given_names(relation)), list[Step]()
        for step in reversed(self._steps.values()):
            if step.name in wanted:
                wanted.update(step.inputs)
                steps.insert(0, step)
        if len(steps) > MAX_STEPS:
            raise LimitExceeded(
                f"the query needs more than {MAX_STEPS} separate releases", "Use GROUP BY or FILTER."
            )
        return tuple(steps) if len(steps) == 1 else tuple(self._with_share(step, steps) for step in steps)

    def _with_share(self, step: Step, steps: Iterable[Step]) -> Step:
        costs = [other.estimator.cost for other in steps]
        whole = step.measurement
        epsilon = {
            p: most / max(1, sum(cost[p].epsilon > 0 for cost in costs)) for p, most in whole.epsilon.items()
        }
        delta = whole.delta / max(1, sum(any(c.delta for c in cost.values()) for cost in costs))
        measurement = replace(whole, epsilon=epsilon, delta=delta)
        return replace(
            step, measurement=measurement, estimator=prepare(measurement, self._policy, self._settings.route)
        )

    def _measurement(self, aggregate: Aggregate) -> Measurement:
        policy, source, read = self._policy, aggregate.input, reads(*expressions(aggregate))
        # Refuses now, before any charge, whatever the backing database may not run.
        operands, columns = as_columns(source, expressions(aggregate))
        harden(Select(operands, columns))
        felt = actions(source, read, policy)
        groups = self._groups(aggregate) if aggregate.keys else None
        paying = [p for p in policy.protections if felt[p.name]]
        return Measurement(
            source,
            aggregate.keys,
            aggregate.calls,
            groups,
            felt,
            owned(source, read, policy),
            margins=frozenset(column for column, _ in aggregate.calls),
            epsilon={
                p.name: min(self._settings.epsilon, p.max_query_epsilon or self._settings.epsilon)
                for p in policy.protections
            },
            delta=min([policy.queries.max_delta, *(p.budget.delta for p in paying)]),
        )

    def _groups(self, aggregate: Aggregate) -> Select | None:
        policy, source = self._policy, aggregate.input
        groups = public_groups(
            source, aggregate.keys, policy, lambda r, columns: is_public(r, columns, policy)
        )
        if groups is None:
            _refuse_individuals(aggregate, policy)
            return None
        if not is_public(groups.relation, groups.columns, policy):
            raise AssertionError("a group set must read only public facts")
        # One group too many is enough to refuse, so the database need not finish a huge set.
        groups = in_total_order(Select(Limit(groups.relation, (), MAX_GROUPS + 1), groups.columns), policy)
        harden(groups)
        return groups


def _refuse_individuals(aggregate: Aggregate, policy: Policy) -> None:
    """No threshold would ever let such a group through, and an empty answer would mislead."""
    known = facts(aggregate.input, policy)
    for found in effects(aggregate.input, reads(*expressions(aggregate)), policy).values():
        spellings = (known.spelled(anchor.reference.columns, aggregate.keys) for anchor in found.anchors)
        if found.action and (keys := sorted(", ".join(c.name for c in key) for key in spellings if key)):
            raise WouldReveal(
                f"grouping by {keys[0]} would list individuals",
                "Group by something that many share, or aggregate these groups again in an outer query.",
            )


def _given_names(relation: Relation) -> tuple[str, ...]:
    return tuple(node.name for node in nodes(relation) if isinstance(node, Given))
