an owner's rows vanish only if its reference does:
  in: planner.owners:_verified
  old: references[0] in found.gone
  new: "True"
  labels: {orders: [g]}
  route: capped
  sql: SELECT g, count(*) FROM orders GROUP BY 1
guests that cannot be told apart outlast any one of them:
  in: planner.owners:owned
  old: gone and traced.guests is not None
  new: gone
  route: capped
  seed: 13
  sql: SELECT n % 2 = 0, count(*) FROM (SELECT customer_id, count(*) n FROM visit GROUP BY 1) d GROUP BY 1
guests are told apart only by a key that is never NULL:
  in: planner.owners:_along_keys
  old: present.issuperset(references[0].columns)
  new: "True"
  route: capped
  seed: 13
  sql: SELECT n % 2 = 0, count(*) FROM (SELECT customer_id, count(*) n FROM visit GROUP BY 1) d GROUP BY 1
each guest is an owner of its own:
  in: planner.owners:_along_keys
  old: not present.issuperset(parent.columns)
  new: "False"
  guests: true
  route: capped
  seed: 12
  sql: SELECT g, count(*) FROM line GROUP BY 1
the path to the owner must not move:
  in: planner.owners:_verified
  old: not firm.issuperset(references)
  new: "False"
  labels: {customer: DEL, orders: [customer_id], line: [x]}
  route: capped
  seed: 2
  sql: SELECT g, sum(x) FROM line GROUP BY 1
every protection must have the same entity:
  in: planner.owners:_verified
  old: context.protection.entity != first.protection.entity or not firm.issuperset(references)
  new: context is None
  second: {part: DEL}
  route: capped
  seed: 30
  sql: SELECT count(*) FROM line
a protection that the query ignores may still move rows between owners:
  in: planner.owners:_verified
  old: read.union(*(reference.columns for reference in references))
  new: read
  labels: {line: DEL}
  second: {customer: PUB, orders: [customer_id], payment: DEL}
  route: capped
  sql: SELECT g, count(*) FROM line GROUP BY 1
keyless guests are numbered only where they cannot affect each other:
  in: planner.owners:_keyless_guests
  old: row_by_row and len(below_entity) == 1
  new: below_entity
  route: capped
  sql: SELECT n, count(*) FROM (SELECT count(*) OVER (PARTITION BY customer_id) n FROM visit) w GROUP BY 1
a branch that a protection does not feel keeps the owner's rows:
  in: planner.owners:_in_branches
  old: all(b.gone.get(name, False) for b in branches)
  new: any(b.gone.get(name, False) for b in branches)
  labels: {customer: [g], orders: DEL}
  route: capped
  sql: SELECT g, count(*) FROM (SELECT g FROM orders UNION ALL SELECT g FROM customer) u GROUP BY 1
a union's branches must have the same entity:
  in: planner.owners:_in_branches
  old: len({(b.entity.table, b.entity.key) for b in branches}) > 1
  new: "False"
  route: capped
  sql: |
    SELECT count(*) FROM (
      SELECT id FROM customer UNION ALL SELECT code FROM (SELECT DISTINCT code FROM customer WHERE code > 0) c
    ) u
a union keeps its owners only beside public rows:
  in: planner.owners:_through_union
  old: is_public(right, below, policy)
  new: "True"
  route: capped
  sql: |
    SELECT count(*) FROM (SELECT g FROM orders UNION ALL SELECT g FROM line) u
    WHERE g IN (SELECT g FROM customer WHERE id = 1)
the order of an exact answer is total:
  in: planner.ties:_total
  old: known.frequency(settled) <= 1
  new: "True"
  labels: {orders: [x]}
  sql: SELECT g FROM orders
equal values are ordered by their spelling:
  in: planner.ties:sorts_exactly
  old: type.is_integer
  new: type.is_number
  labels: {orders: [x]}
  sql: SELECT z FROM orders
a window breaks its ties:
  in: planner.ties:_window
  old: name not in _BY_POSITION
  new: "True"
  labels: {orders: [x]}
  sql: SELECT id, row_number() OVER (ORDER BY g) FROM orders
a group's key has one spelling:
  in: planner.hardening:_canonical_keys
  old: not spellings
  new: "True"
  seed: 3
  sql: SELECT length(z::text), count(*) FROM (SELECT DISTINCT z FROM customer) d GROUP BY 1
