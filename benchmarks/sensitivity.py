"""Our sensitivities beside the DP4SQL paper's: `python -m benchmarks.sensitivity`.

"Published" is from the result files of the authors' artefact (github.com/casciand/dp4sql). "Worst" is the
largest change that the definition of neighbours allows, so no sound bound lies below it. No data is needed:
a sensitivity follows from the schema, the policy and the query.
"""

import asyncio
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import psycopg
from rich.console import Console
from rich.table import Table

from dp4sql_proxy import engines
from dp4sql_proxy.algebra.query import Query, Settings
from dp4sql_proxy.mirror.cluster import Cluster
from dp4sql_proxy.mirror.mirror import Mirror
from dp4sql_proxy.planner.explain import explain
from dp4sql_proxy.planner.plan import plan_query
from dp4sql_proxy.policy.load import load_policy

ROOT = Path(__file__).parent.parent
SCHEMAS = {"university": ROOT / "dp4sql_proxy/demo/schema.sql", "tpch": ROOT / "benchmarks/tpch/schema.sql"}
MODELS = {"university": ("unbounded", "bounded", "flexible"), "tpch": ("unbounded", "flexible")}

_SIZES = "(SELECT section_id, count(*) n FROM enrollment GROUP BY 1) s JOIN enrollment e USING (section_id)"
_TAUGHT = "section s JOIN enrollment e ON e.section_id = s.id"
QUERIES = {
    "U1": f"SELECT e.student_id, count(*) FROM {_SIZES} WHERE n < 10 GROUP BY 1",
    "U2": f"SELECT e.review, count(*) FROM {_SIZES} WHERE n > 15 GROUP BY 1",
    "U3": """SELECT count(*) FROM (SELECT student_id, count(*) n FROM enrollment GROUP BY 1) e
             JOIN scholarship USING (student_id) WHERE n > 4""",
    "U4-sum": f"SELECT faculty_id, sum(review) FROM {_TAUGHT} GROUP BY 1",
    "U4-count": f"SELECT faculty_id, count(review) FROM {_TAUGHT} GROUP BY 1",
    "T1": """SELECT l_returnflag, l_linestatus, count(*) FROM lineitem
             WHERE l_shipdate <= date '1998-09-02' GROUP BY 1, 2""",
    "T4": """SELECT o_orderpriority, count(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey
             WHERE o_orderdate >= date '1993-07-01' AND o_orderdate < date '1993-10-01'
             AND l_commitdate < l_receiptdate GROUP BY 1""",
    "T13": """SELECT c_count, count(*) FROM (
                  SELECT c_custkey, count(o_orderkey) c_count FROM customer
                  LEFT JOIN orders ON c_custkey = o_custkey
                  WHERE o_comment NOT LIKE '%special%requests%' GROUP BY 1
              ) c GROUP BY 1""",
    "T16": """SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey)
              FROM partsupp JOIN part ON p_partkey = ps_partkey GROUP BY 1, 2, 3""",
}


@dataclass(frozen=True, slots=True)
class Figure:
    """`published` and `worst` have an entry for each of the schema's models."""

    schema: str
    query: str
    protection: str
    published: tuple[int, ...]
    worst: tuple[int, ...]


FIGURES = (
    Figure("university", "U1", "students", (360, 792, 240), (54, 108, 12)),
    Figure("university", "U2", "students", (360, 792, 0), (96, 192, 0)),
    Figure("university", "U3", "students", (24, 60, 60), (2, 12, 12)),
    Figure("university", "U4-sum", "students", (30, 60, 0), (30, 60, 0)),
    Figure("university", "U4-count", "students", (6, 12, 0), (6, 12, 0)),
    Figure("tpch", "T1", "customers", (287, 287), (287, 287)),
    Figure("tpch", "T4", "customers", (287, 287), (287, 287)),
    Figure("tpch", "T13", "customers", (82, 164), (1, 83)),
    Figure("tpch", "T16", "customers", (0, 0), (0, 0)),
    Figure("tpch", "T1", "suppliers", (60_080, 60_080), (694, 694)),
    Figure("tpch", "T4", "suppliers", (60_080, 60_080), (694, 694)),
    Figure("tpch", "T13", "suppliers", (0, 0), (0, 0)),
    Figure("tpch", "T16", "suppliers", (160, 0), (80, 0)),
)

# For each figure, our sensitivity under each model.
Results = Mapping[Figure, Sequence[float]]


def main() -> None:
    with Cluster.start() as cluster:
        results = measure(cluster.url("postgres"))
    console = Console(width=110, highlight=False)
    console.print(table(results))
    console.print(f"Published ÷ ours, geometric mean over the non-zero cells: {improvement(results):.2f}\n")
    console.print(*findings(results), sep="\n")


def measure(url: str) -> Results:
    """Creates both schemas in an empty database, and asks the planner about each query under each policy."""
    with psycopg.connect(url, autocommit=True) as connection:
        for script in SCHEMAS.values():
            connection.execute(script.read_bytes())
    return {figure: ours for schema in SCHEMAS for figure, ours in asyncio.run(_measure(url, schema)).items()}


def improvement(results: Results) -> float:
    cells = (cell for figure, ours in results.items() for cell in zip(figure.published, ours, strict=True))
    return statistics.geometric_mean(published / ours for published, ours in cells if published)


def findings(results: Results) -> Iterator[str]:
    """The paper's two findings. The flexible policy is the one that says what is really public."""
    under, over = [], []
    for figure, (*one_size, flexible) in results.items():
        for model, ours in zip(MODELS[figure.schema], one_size, strict=False):
            cell = f"  {figure.query}, {figure.protection}: {model} gives {ours:g}"
            if ours < figure.worst[-1]:
                under.append(f"{cell}, but one entity can change the answer by {figure.worst[-1]}")
            elif ours > flexible:
                over.append(f"{cell}, where {flexible:g} is enough")
    yield "A one-size policy under-protects where public facts make rows move instead of vanish:"
    yield from under
    yield "It over-protects where it hides what is public anyway:"
    yield from over


def table(results: Results) -> Table:
    shown = Table("query", "protection", "policy", title="L1 sensitivity")
    for heading in ("published", "ours", "worst", "published ÷ ours"):
        shown.add_column(heading, justify="right")
    for figure, ours in results.items():
        for model, *cells in zip(MODELS[figure.schema], figure.published, ours, figure.worst, strict=True):
            ratio = f"{cells[0] / cells[1]:.1f}" if cells[1] else ""
            shown.add_row(figure.query, figure.protection, model, *(f"{cell:,g}" for cell in cells), ratio)
        shown.add_section()
    return shown


async def _measure(url: str, schema: str) -> Results:
    async with AsyncExitStack() as stack:
        engine = await engines.connect(url)
        stack.push_async_callback(engine.close)
        tables = await engine.introspect()
        policies = [load_policy(ROOT / f"policies/{schema}-{model}.yaml", tables) for model in MODELS[schema]]
        mirror = await Mirror.start(policies[0], connections=5)  # they all expose the same columns
        stack.push_async_callback(mirror.close)
        results, settings = {}, Settings(Fraction(1), "inferred")
        for figure in (figure for figure in FIGURES if figure.schema == schema):
            query = Query(await mirror.resolve(QUERIES[figure.query]))
            documents = [explain(query, plan_query(query, p, settings), p).document for p in policies]
            results[figure] = [document["sensitivity"][figure.protection][0] for document in documents]
        return results


if __name__ == "__main__":
    main()
