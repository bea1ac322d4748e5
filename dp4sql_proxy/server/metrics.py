"""Prometheus metrics. No label holds an analyst's name or any of their text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.connections = Gauge("dp4sql_connections", "Connections that have logged in", registry=registry)
        self.logins = Counter("dp4sql_logins", "Logins, by outcome", ["outcome"], registry=registry)
        self.refusals = Counter(
            "dp4sql_refusals", "Statements that the proxy refused", ["sqlstate"], registry=registry
        )
        self.answers = Histogram(
            "dp4sql_answer_seconds",
            "Time to answer a query on exposed tables",
            buckets=_SECONDS,
            registry=registry,
        )
        self.reloads = Counter("dp4sql_reloads", "Reloads of the policy", ["outcome"], registry=registry)
        self.budget = Gauge(
            "dp4sql_budget",
            "Each protection's account",
            ["protection", "parameter", "part"],
            registry=registry,
        )
