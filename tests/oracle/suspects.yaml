a keyless guest's vote does not depend on where it is stored:
  route: capped
  sql: SELECT v.note, p.id, count(*) FROM visit v, part p GROUP BY 1, 2
a side with no columns takes ballast:
  sql: SELECT count(*) FROM (SELECT) nothing, (SELECT FROM orders WHERE g = 'u') o
tied rows of different owners keep their places:
  labels: {orders: [x], line: DEL}
  route: capped
  sql: |
    SELECT o.n, count(*) FROM (SELECT customer_id, row_number() OVER (ORDER BY g) n FROM orders) o
    JOIN payment p USING (customer_id) GROUP BY 1
the spelling of a minimum is not one row's:
  labels: {orders: [x]}
  sql: SELECT min(z)::text, max(z) FROM orders
the spelling of an untouched group's minimum does not follow storage:
  sql: |
    SELECT length(m::text), count(*) FROM (SELECT customer_id, min(z) m FROM orders GROUP BY 1) o GROUP BY 1
the spelling of a distinct sum does not follow storage:
  labels: {orders: [x]}
  sql: SELECT customer_id, sum(DISTINCT z), avg(DISTINCT z) FROM orders GROUP BY 1
the spelling of a window's minimum does not follow storage:
  labels: {orders: [x]}
  sql: SELECT id, max(z) OVER (PARTITION BY g) FROM orders
the spelling of a percentile does not follow storage:
  labels: {orders: [x]}
  sql: SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY z), mode() WITHIN GROUP (ORDER BY z) FROM orders
a sum of floats does not follow storage:
  labels: {orders: [x]}
  sql: SELECT sum(10::float8 ^ (id * 5 % 21) / 3), avg(id / 7::float8), stddev(id / 7::float8) FROM orders
an inner sum of floats does not follow storage:
  route: capped
  sql: |
    SELECT s, count(*) FROM (
      SELECT part_id, sum(10::float8 ^ (l.id * 5 % 21) / 3) s FROM line l JOIN orders o ON o.id = l.order_id
      GROUP BY o.customer_id, part_id
    ) d GROUP BY 1
peers in a frame do not follow storage:
  labels: {orders: [x]}
  sql: |
    SELECT id, last_value(note) OVER w, nth_value(id, 2) OVER w, ntile(2) OVER w, sum(id) OVER (w ROWS 1
      PRECEDING)
    FROM orders WINDOW w AS (ORDER BY g)
a collected list does not follow storage:
  labels: {orders: [x]}
  sql: SELECT g, string_agg(note, ','), array_agg(id ORDER BY note) FROM orders GROUP BY 1
aggregates of the same rows, written apart, share one charge:
  sql: SELECT (SELECT sum(x) FROM orders), (SELECT count(*) FROM orders), (SELECT avg(x) FROM orders)
a release narrowed to a released top group:
  route: auto
  sql: |
    WITH top AS (SELECT g FROM orders GROUP BY 1 ORDER BY count(*) DESC LIMIT 1)
    SELECT * FROM top JOIN (SELECT g, sum(x) FROM line GROUP BY 1) l USING (g)
a release narrowed to the public columns of a private table:
  labels: {customer: [x], orders: DEL}
  route: auto
  sql: |
    SELECT c.id, n FROM customer c JOIN (SELECT customer_id, count(*) n FROM orders
    GROUP BY 1) o ON o.customer_id = c.id WHERE c.g = 'u'
rows compared with a released average:
  route: capped
  sql: SELECT g, count(*) FROM line WHERE x > (SELECT avg(x) FROM line) GROUP BY 1
margins depend on released values alone:
  route: capped
  sql: SELECT g, sum(x), dp4sql.margin(sum(x)), avg(y), dp4sql.margin(avg(y)) FROM line GROUP BY 1
conditional counts share one cap:
  labels: {line: [g, x]}
  route: capped
  sql: SELECT count(*) FILTER (WHERE g = 'u'), count(*) FILTER (WHERE x > 0), bool_or(g = 'w') FROM line
distinct values that owners share:
  labels: {line: [note, x, g]}
  route: capped
  sql: SELECT g, count(DISTINCT note), sum(DISTINCT x), avg(DISTINCT x) FROM line GROUP BY 1
distinct owners among guests:
  guests: true
  route: capped
  sql: SELECT g, count(DISTINCT customer_id), count(DISTINCT id) FROM orders GROUP BY 1
guests in the branches of a union:
  guests: true
  route: capped
  sql: |
    SELECT g, count(*) FROM (
      SELECT g FROM orders UNION ALL SELECT g FROM line UNION ALL SELECT g FROM visit
      UNION ALL SELECT g FROM visit
    ) u GROUP BY 1
a keyless guest in a union with keyed ones:
  guests: true
  route: capped
  sql: SELECT g, count(*) FROM (SELECT g FROM line UNION ALL SELECT g FROM visit) u GROUP BY 1
rows whose unread foreign key moves do not vanish from an outer join:
  labels: {customer: DEL, orders: [customer_id, x]}
  sql: SELECT b.g, count(*) FROM orders a LEFT JOIN orders b ON a.id = b.id AND b.x > 0 GROUP BY 1
a LIMIT over changes in unread columns is exact:
  labels: {card: [x]}
  sql: SELECT c.g FROM customer c LEFT JOIN card k ON k.customer_id = c.id AND k.x > 0 ORDER BY 1 LIMIT 3
a calendar is padded from released groups alone:
  route: auto
  sql: SELECT p.id, l.g, count(*) FROM part p LEFT JOIN line l ON l.part_id = p.id GROUP BY 1, 2
