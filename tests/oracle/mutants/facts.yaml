a frequency does not bound NULL:
  in: inference.facts:Facts.frequency
  old: f.counts_null or f.columns <= present
  new: "True"
  seed: 6
  sql: SELECT count(*) FROM visit a JOIN visit b ON a.customer_id IS NOT DISTINCT FROM b.customer_id
a null-safe equality meets NULLs:
  in: inference.facts:fan_out
  old: not null_safe
  new: "True"
  seed: 6
  sql: SELECT count(*) FROM visit a JOIN visit b ON a.customer_id IS NOT DISTINCT FROM b.customer_id
a frequency needs all of its columns:
  in: inference.facts:Facts.frequency
  old: f.columns <= shared
  new: not f.columns.isdisjoint(shared)
  sql: SELECT count(*) FROM orders
a join multiplies frequencies:
  in: inference.facts:_join
  old: times(f.rows, rights)
  new: f.rows
  sql: SELECT count(*) FROM customer c JOIN orders o ON o.customer_id = c.id
a join multiplies its right side's frequencies too:
  in: inference.facts:_join
  old: times(f.rows, lefts)
  new: f.rows
  sql: SELECT count(*) FROM orders o JOIN customer c ON o.customer_id = c.id
frequencies of both sides multiply:
  in: inference.facts:_products
  old: times(a.rows, b.rows)
  new: min(a.rows, b.rows)
  sql: SELECT count(*) FROM orders o JOIN visit v ON o.customer_id = v.customer_id
a union adds frequencies:
  in: inference.facts:_union
  old: sum
  new: max
  sql: SELECT count(*) FROM (SELECT id FROM orders UNION ALL SELECT id FROM orders) u JOIN orders o USING (id)
a filtered parent is not whole:
  in: inference.facts:_derive
  old: replace(facts(source, policy), complete=frozenset())
  new: facts(source, policy)
  labels: {line: [part_id]}
  seed: 7
  sql: SELECT count(*) FROM line l JOIN part p ON p.id = l.part_id WHERE p.g = 'u'
a parent under a semi join is not whole:
  in: inference.facts:_join
  old: replace(left, complete=frozenset())
  new: left
  labels: {line: [part_id]}
  seed: 7
  sql: |
    SELECT count(*) FROM line l JOIN (SELECT id FROM part WHERE id IN (SELECT x + 3 FROM part)) p
    ON p.id = l.part_id
a parent under LIMIT is not whole:
  in: inference.facts:_derive
  old: replace(known, frequencies=_tightest([*known.frequencies, size]), complete=frozenset())
  new: replace(known, frequencies=_tightest([*known.frequencies, size]))
  labels: {line: [part_id]}
  seed: 7
  sql: SELECT count(*) FROM line l JOIN (SELECT id FROM part ORDER BY 1 LIMIT 1) p ON p.id = l.part_id
a key join has no other condition:
  in: inference.facts:looked_up
  old: len(conjuncts(condition))
  new: len(strict)
  labels: {line: [x]}
  sql: SELECT count(*) FROM line l JOIN part p ON p.id = l.part_id AND p.x < l.x
references to different tables name different rows:
  in: inference.facts:name_one_row
  old: (a.table, a.key) != (b.table, b.key)
  new: "False"
  labels: {line: [part_id]}
  seed: 12
  sql: SELECT count(*) FROM line l JOIN customer c ON c.id = l.part_id
only equalities make two references name one row:
  in: inference.facts:name_one_row
  old: e.left in left.equal_to(x) and e.right in right.equal_to(y)
  new: "True"
  labels: {line: [x]}
  seed: 5
  sql: SELECT count(*) FROM line l JOIN part p ON p.id = l.x
an outer join's condition does not hold in every row:
  in: inference.facts:_join
  old: _assume(joined, join.condition) if join.kind == "inner" else joined
  new: _assume(joined, join.condition)
  sql: SELECT count(*) FROM orders o LEFT JOIN part p ON p.id = o.x AND o.note = 'a'
padding unfixes a constant:
  in: inference.facts:_padded
  old: NO_COLUMNS
  new: known.fixed
  seed: 5
  sql: |
    SELECT count(*) FROM (
      SELECT DISTINCT o.customer_id, p.one FROM orders o LEFT JOIN (SELECT id, 1 AS one
      FROM part) p ON p.id = o.x
    ) d
padded rows share their NULLs:
  in: inference.facts:_padded
  old: replace(f, counts_null=False)
  new: f
  seed: 26
  sql: |
    SELECT count(*) FROM customer c JOIN (
      SELECT d.x FROM part p LEFT JOIN (SELECT DISTINCT x FROM part) d ON d.x = p.id
    ) r ON r.x IS NOT DISTINCT FROM c.y
a key determines only what is computed from its row:
  in: inference.facts:_extend
  old: needs <= d.columns
  new: "True"
  sql: |
    SELECT count(*) FROM (SELECT DISTINCT c.id, c.x + o.x FROM customer c
    JOIN orders o ON o.customer_id = c.id) d
only row_number makes a key:
  in: inference.facts:_derive
  old: call.function.name == "row_number"
  new: "True"
  sql: |
    SELECT count(*) FROM (SELECT rank() OVER (PARTITION BY customer_id ORDER BY g) r FROM orders) o
    WHERE r = 1
a cast that merges values keeps no key:
  in: algebra.equalities:uncast
  old: _is_lossless(expr.operand.type, expr.type)
  new: "True"
  sql: SELECT count(*) FROM customer c JOIN part p ON p.id::bool = (c.x > -9)
an outer join makes columns nullable:
  in: algebra.nullability:required
  old: frozenset() if kind == "full" else required(left, policy)
  new: required(left, policy) | required(relation.right, policy)
  labels: {orders: DEL}
  sql: |
    SELECT sum(CASE WHEN o.x > 0 THEN 3 ELSE -3 END) FROM customer c
    LEFT JOIN orders o ON o.customer_id = c.id
