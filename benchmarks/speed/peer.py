"""A peer, in an environment of its own: `python peer.py NAME URL`.

For each line of JSON that it reads, a query, it answers privately at ε = 1 and writes the seconds that took,
on the clock and of its own CPU. Both peers enforce the bounds of policies/tpch-customers.yaml.
"""

import json
import re
import sys
import time
import warnings

import psycopg2

ORDERS, LINES = 41, 287
VALUES = {
    "o_orderpriority": ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"],
    "o_orderstatus": ["F", "O", "P"],
    "l_returnflag": ["A", "N", "R"],
    "l_linestatus": ["F", "O"],
    "c_mktsegment": ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"],
}
RANGES = {
    "o_totalprice": (0, 600_000),
    "l_extendedprice": (0, 105_000),
    "l_discount": (0, 0.1),
    "l_quantity": (1, 50),
}
TABLES = {"c": "customer", "o": "orders", "l": "lineitem"}


def rows_per_customer(sql):
    return LINES if "lineitem" in sql else ORDERS if "orders" in sql else 1


def qrlew(url):
    import pyqrlew
    import sqlalchemy

    dataset = pyqrlew.Dataset.from_database(
        "tpch", sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg2:")), "public"
    )
    for name, values in VALUES.items():
        dataset = dataset.with_possible_values("public", TABLES[name[0]], name, values)
    for name, (low, high) in RANGES.items():
        dataset = dataset.with_range("public", TABLES[name[0]], name, low, high)
    unit = [
        ("customer", [], "c_custkey"),
        ("orders", [], "o_custkey"),
        ("lineitem", [("l_orderkey", "orders", "o_orderkey")], "o_custkey"),
    ]
    connection = psycopg2.connect(url)
    connection.autocommit = True

    def answer(sql):
        sql = re.sub(r"date ('[-\d]+')", r"\1", sql)
        private = pyqrlew.Relation.from_query(sql, dataset).rewrite_with_differential_privacy(
            dataset, unit, {"epsilon": 1.0, "delta": 1e-6}, float(rows_per_customer(sql)), 1.0
        )
        with connection.cursor() as cursor:
            cursor.execute(private.relation().to_query())
            return cursor.fetchall()

    return answer


def smartnoise(url):
    """It follows no foreign keys, and sums no expression or large value, so it reads prepared tables."""
    import snsql

    connection = psycopg2.connect(url)
    connection.autocommit = True
    tables, ranges = {}, {**RANGES, "price": (0, 600), "revenue": (0, 10.5)}
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE SCHEMA IF NOT EXISTS peer; CREATE TABLE IF NOT EXISTS peer.lineitem AS "
            "SELECT o_custkey, o_orderdate, o_orderpriority, l_quantity, l_discount, "
            "l_extendedprice * l_discount / 1000 AS revenue, "
            "l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate "
            "FROM lineitem JOIN orders ON o_orderkey = l_orderkey; "
            "CREATE TABLE IF NOT EXISTS peer.orders AS "
            "SELECT o_custkey, o_orderstatus, o_orderpriority, o_totalprice / 1000 AS price FROM orders"
        )
        cursor.execute("VACUUM ANALYZE peer.lineitem, peer.orders")
        for table, key in (
            ("public.customer", "c_custkey"),
            ("peer.orders", "o_custkey"),
            ("peer.lineitem", "o_custkey"),
        ):
            cursor.execute(f"SELECT * FROM {table} LIMIT 0")
            columns = {column.name: {"type": "string"} for column in cursor.description}
            columns |= {name: {"type": "datetime"} for name in columns if name.endswith("date")}
            columns |= {
                n: {"type": "float", "lower": a, "upper": b} for n, (a, b) in ranges.items() if n in columns
            }
            columns[key] = {"type": "int", "private_id": True}
            schema, name = table.split(".")
            tables.setdefault(schema, {})[name] = {
                "max_ids": rows_per_customer(name),
                "censor_dims": False,
                **columns,
            }
    reader = snsql.from_connection(
        connection, privacy=snsql.Privacy(epsilon=1.0, delta=1e-6), metadata={"": tables}, engine="postgres"
    )

    def answer(sql):
        sql = re.sub(r"FROM (orders JOIN )?lineitem( ON \w+ = \w+)?", "FROM peer.lineitem", sql)
        sql = sql.replace("FROM orders", "FROM peer.orders").replace("FROM customer", "FROM public.customer")
        sql = sql.replace("o_totalprice", "price").replace("l_extendedprice * l_discount", "revenue")
        return reader.execute(re.sub(r"date ('[-\d]+')", r"\1", sql))

    return answer


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    answer = {"qrlew": qrlew, "smartnoise": smartnoise}[sys.argv[1]](sys.argv[2])
    print("ready", flush=True)
    for line in sys.stdin:
        clock, cpu = time.perf_counter(), time.process_time()
        try:
            assert answer(json.loads(line))
            reply = [time.perf_counter() - clock, time.process_time() - cpu]
        except BaseException as error:  # a Rust panic is no Exception
            reply = f"{type(error).__name__}: {error}"
        print(json.dumps(reply), flush=True)
