an ungrouped aggregate changes:
  in: inference.grouping:aggregate
  old: Change(Kind.REP, 1, _recomputed(felt, calls))
  new: Change(Kind.REP, 0)
  sql: SELECT count(*) FROM orders
a replaced value changes its group's aggregates:
  in: inference.grouping:_recomputed
  old: change.kind is not Kind.REP or change.alters(read)
  new: change.kind is not Kind.REP
  labels: {orders: [x]}
  sql: SELECT sum(x) FROM orders
a row that moves leaves a group:
  in: inference.grouping:_touched
  old: felt.rows(Kind.DEL) + sum(change.rows for change in moving)
  new: felt.rows(Kind.DEL)
  labels: {customer: [g]}
  sql: SELECT g, count(*) FROM (SELECT DISTINCT g FROM customer) d GROUP BY 1
a row that moves enters a group:
  in: inference.grouping:_touched
  old: felt.rows(Kind.ADD) + sum(change.rows for change in moving)
  new: felt.rows(Kind.ADD)
  labels: {customer: [g]}
  sql: SELECT g, count(*) FROM (SELECT DISTINCT g FROM customer) d GROUP BY 1
a group that loses a row may stay and change:
  in: inference.grouping:_touched
  old: emptied or not calls
  new: "True"
  sql: SELECT n % 2 = 0, count(*) FROM (SELECT note, count(*) n FROM customer GROUP BY 1) d GROUP BY 1
a group that gains a row may have been there:
  in: inference.grouping:_touched
  old: Change(Kind.ANY, enter, aggregates) if calls else Change(Kind.ADD, enter)
  new: Change(Kind.ADD, enter)
  labels: {customer: [note]}
  sql: SELECT note, n, count(*) FROM (SELECT note, count(*) n FROM customer GROUP BY 1) d GROUP BY 1, 2
a row that changes in place touches its group:
  in: inference.grouping:_touched
  old: Change(change.kind, change.rows, _recomputed([change], calls))
  new: Change(change.kind, change.rows)
  labels: {customer: [x]}
  sql: SELECT g, sum(x) FROM customer GROUP BY 1
an anchor names a group only if it determines every key:
  in: inference.grouping:aggregate
  old: known.determined_by(a.columns) >= keys
  new: "True"
  sql: SELECT count(*) FROM (SELECT DISTINCT customer_id, g FROM orders) d
a padded anchor names no group:
  in: inference.grouping:aggregate
  old: not a.padded
  new: "True"
  labels: {orders: DEL}
  sql: |
    SELECT customer_id, count(*) FROM (
      SELECT DISTINCT o.customer_id FROM customer c LEFT JOIN orders o ON o.customer_id = c.id
    ) d GROUP BY 1
the NULL group outlasts a guest:
  in: inference.grouping:aggregate
  old: a.reference in gone and a.columns <= known.not_null
  new: a.reference in gone
  seed: 3
  sql: SELECT n % 2 = 0, count(*) FROM (SELECT customer_id, count(*) n FROM card GROUP BY 1) d GROUP BY 1
moved rows touch other owners' groups:
  in: inference.grouping:_touched
  old: not a.moves
  new: "True"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT n, count(*) FROM (SELECT customer_id, count(*) n FROM orders GROUP BY 1) d GROUP BY 1
a group that a moved row enters was never the entity's:
  in: inference.grouping:aggregate
  old: not (calls and anchor.moves)
  new: "True"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: |
    SELECT customer_id, n, count(*) FROM (
      SELECT DISTINCT customer_id, n FROM (SELECT customer_id, count(*) n FROM orders GROUP BY 1) a
    ) b GROUP BY 1, 2
the entity's own group may stay and change:
  in: inference.grouping:_touched
  old: kinds == {Kind.DEL} and not calls
  new: "True"
  labels: {orders: [x]}
  sql: SELECT s, count(*) FROM (SELECT customer_id, sum(x) s FROM orders GROUP BY 1) d GROUP BY 1
the entity's own group may vanish:
  in: inference.grouping:_touched
  old: Kind.REP if kinds == {Kind.REP} else Kind.ANY
  new: Kind.REP
  labels: {orders: [g]}
  sql: SELECT count(*) FROM (SELECT customer_id, max(x) m FROM orders WHERE g = 'u' GROUP BY 1) d
the other keys of the entity's own group may change:
  in: inference.grouping:_touched
  old: _recomputed(felt, calls) | others
  new: _recomputed(felt, calls)
  labels: {customer: [g]}
  sql: SELECT g, count(*) FROM (SELECT DISTINCT id, g FROM customer) d GROUP BY 1
a group that a replaced row leaves as it was is not covered:
  in: inference.grouping:aggregate
  old: change.kind is not Kind.REP or change.alters(felt.columns)
  new: "True"
  labels: {customer: [g], orders: [x]}
  sql: |
    SELECT c.g, count(*) FROM customer c JOIN (
      SELECT DISTINCT customer_id FROM orders o LEFT JOIN part p ON p.id = o.x
    ) d ON d.customer_id = c.id GROUP BY 1
a changed row changes its whole partition:
  in: inference.grouping:window
  old: known.frequency(partition)
  new: "0"
  sql: SELECT n, count(*) FROM (SELECT count(*) OVER (PARTITION BY part_id) n FROM line) w GROUP BY 1
a row that moves touches two partitions:
  in: inference.grouping:window
  old: 2 if change.alters(reads(*call.partition)) else 1
  new: "1"
  labels: {customer: [x]}
  second: {line: [part_id]}
  seed: 12
  sql: |
    SELECT id, n, count(*) FROM (SELECT id, sum(id) OVER (PARTITION BY part_id) n FROM line) w GROUP BY 1, 2
a window across entities has no anchor:
  in: inference.grouping:window
  old: a.is_firm and a.columns <= known.determined_by(partition)
  new: a.is_firm
  route: capped
  sql: SELECT sum(n) FROM (SELECT count(*) OVER (PARTITION BY g) n FROM customer) w
the NULL partition holds many guests:
  in: inference.grouping:window
  old: any(a.columns <= known.not_null for a in within)
  new: bool(within)
  guests: true
  route: capped
  sql: SELECT n, count(*) FROM (SELECT count(*) OVER (PARTITION BY customer_id) n FROM orders) w GROUP BY 1
