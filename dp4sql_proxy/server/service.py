"""What all sessions share."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from dp4sql_proxy.errors import LimitExceeded
from dp4sql_proxy.ledger.ledger import Ledger
from dp4sql_proxy.mirror.mirror import Mirror
from dp4sql_proxy.policy.model import Policy
from dp4sql_proxy.policy.schema import TableName
from dp4sql_proxy.release.releaser import Releaser
from dp4sql_proxy.server import limits
from dp4sql_proxy.server.feed import Feed
from dp4sql_proxy.server.metrics import Metrics
from dp4sql_proxy.server.shares import Quota


@dataclass(frozen=True)
class Edition:
    """A policy, and what was built from it. A reload replaces all of it at once."""

    policy: Policy
    mirror: Mirror
    releaser: Releaser

    @cached_property
    def exposed(self) -> frozenset[TableName]:
        return frozenset(name for name, table in self.policy.tables.items() if table.exposed)

    @cached_property
    def watched_names(self) -> frozenset[str]:
        """A query that holds none of these goes straight to the mirror."""
        return frozenset({"budget", *(table.name for table in self.exposed)})


@dataclass
class Service:
    edition: Edition
    ledger: Ledger
    metrics: Metrics = field(default_factory=Metrics)
    feeds: dict[Feed, str] = field(default_factory=dict)  # the large results, each with its analyst
    quotas: defaultdict[str, Quota] = field(default_factory=lambda: defaultdict(Quota))

    def check_room_for_result(self, analyst: str, own: set[Feed]) -> None:
        """A result that another connection is busy sending will soon be over, so it does not count."""
        holders = [name for feed, name in self.feeds.items() if feed.open and (feed.parked or feed in own)]
        if holders.count(analyst) >= limits.ANALYST_OPEN_RESULTS or len(holders) >= limits.OPEN_RESULTS:
            raise LimitExceeded(
                f"too many large results are open: the limit is {limits.ANALYST_OPEN_RESULTS} an analyst, "
                f"and {limits.OPEN_RESULTS} for all",
                "Close a cursor, or end the transaction that holds it.",
            )
