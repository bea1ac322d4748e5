"""Users and their orders, with a few users whom a careless system would give away."""

SCHEMA = """
    CREATE TABLE users (id integer PRIMARY KEY, age integer, city text, score numeric, ratio real);
    CREATE TABLE orders (
        id serial PRIMARY KEY, user_id int NOT NULL REFERENCES users, amount numeric, placed_at date NOT NULL
    );
    CREATE TABLE visits (id serial PRIMARY KEY, user_id int NOT NULL REFERENCES users, door int NOT NULL);
    CREATE TABLE ballots (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, vote int NOT NULL);

    INSERT INTO users
    SELECT n, CASE WHEN n > 900 THEN 95 WHEN n <= 100 THEN 40 ELSE n % 80 END,
        CASE WHEN n = 7 THEN 'Hermitage' WHEN n % 2 = 0 THEN 'Leeds' ELSE 'York' END,
        CASE WHEN n = 7 THEN 1.000 WHEN n = 8 THEN 'NaN' ELSE 1.0 END,
        CASE WHEN n <= 4 THEN 1e38 WHEN n = 7 THEN 'Infinity' WHEN n = 8 THEN 'NaN' ELSE 1::real END
    FROM generate_series(1, 1000) n;
    INSERT INTO orders (user_id, amount, placed_at)
    SELECT n % 1000 + 1, n / 200.0, date '2024-01-01' + n % 366 FROM generate_series(0, 1999) n;
    INSERT INTO orders (user_id, placed_at) SELECT 1000, '2024-06-01' FROM generate_series(1, 4998);
    INSERT INTO visits (user_id, door) SELECT n % 1000 + 1, n % 400 FROM generate_series(0, 2999) n;
    INSERT INTO ballots SELECT n * 37 % 101, n, n * n % 5 FROM generate_series(1, 100) n;
    ANALYZE;
"""


def policy(epsilon=10**20, name="users"):
    return f"""
version: 1
tables:
  users:
    columns: {{id: {{}}, age: {{range: [0, 90]}}, city: {{}}, score: {{}}, ratio: {{range: [0, 2]}}}}
  orders:
    columns: {{id: {{}}, user_id: {{}}, amount: {{}}, placed_at: {{range: [2024-01-01, 2024-12-31]}}}}
  visits:
    columns: {{id: {{}}, user_id: {{}}, door: {{range: [0, 1999]}}}}
    max_frequency: {{user_id: 3}}
  ballots:
    columns: [id, user_id, vote]
protect:
  {name}:
    entity: users
    budget: {{epsilon: {epsilon}, delta: 0.01}}
    labels: {{users: DEL, orders: DEL, visits: DEL, ballots: {{REP: [id, user_id]}}}}
queries: {{default_epsilon: 1, max_epsilon: 1.0e+18}}
"""


class Analyst:
    """A connection that pays for every answer."""

    def __init__(self, proxy, name="ann"):
        self.connection = proxy.connect(name, options="-c dp4sql.replay=off")
        self.notices = []
        self.connection.add_notice_handler(lambda notice: self.notices.append(notice.message_primary))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def set(self, **settings):
        for name, value in settings.items():
            self.connection.execute(f"SET dp4sql.{name} = '{value}'")

    def rows(self, sql):
        return self.connection.execute(sql, prepare=False).fetchall()

    def value(self, sql):
        return self.rows(sql)[0][0]

    def explain(self, sql):
        return self.value(f"EXPLAIN (FORMAT JSON) {sql}")

    def spent(self):
        return self.value("SELECT epsilon_spent FROM dp4sql.budget")
