ownership multiplies along a chain:
  in: policy.ownership:Ownership._rows
  old: self.rows(shortcut.parent)
  new: "1"
  sql: SELECT count(*) FROM line
ownership adds over two owners:
  in: policy.ownership:Ownership._rows
  old: sum
  new: max
  sql: SELECT count(*) FROM transfer
a scan changes all that the entity owns:
  in: inference.rules:scan
  old: owners.rows(name)
  new: owners.rows(name) - 1
  sql: SELECT count(*) FROM orders
REP changes the columns that it lists:
  in: inference.rules:scan
  old: replaced & context.live
  new: frozenset()
  labels: {orders: [g]}
  sql: SELECT g FROM orders
a key that can be replaced names no particular row:
  in: inference.rules:scan
  old: replaced.isdisjoint(key.columns)
  new: "True"
  labels: {customer: [code]}
  sql: SELECT code, count(*) FROM (SELECT DISTINCT code FROM customer WHERE code > 0) c GROUP BY 1
a key that can be NULL names only some rows:
  in: inference.rules:scan
  old: Anchor(key, padded=True)
  new: Anchor(key)
  guests: true
  seed: 12
  sql: SELECT n % 2 = 0, count(*) FROM (SELECT code, count(*) n FROM orders GROUP BY 1) o GROUP BY 1
  route: capped
with two owners, neither key tells whose change it is:
  in: inference.rules:scan
  old: owners.step(name) is not None
  new: "True"
  sql: SELECT count(*) FROM (SELECT DISTINCT sender_id FROM transfer) t
a replaced foreign key moves its row to another owner:
  in: inference.rules:scan
  old: not replaced.isdisjoint(reference.columns)
  new: "False"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT customer_id, count(*) FROM orders GROUP BY 1
one key to an owner may be NULL while another holds:
  in: inference.rules:scan
  old: not required and len(owners.keys(name)) > 1
  new: "False"
  seed: 61
  sql: SELECT n % 2 = 0, count(*) FROM (SELECT order_id, count(*) n FROM payment GROUP BY 1) p GROUP BY 1
  route: capped
an empty action covers no row:
  in: inference.rules:scan
  old: references if action else frozenset()
  new: references
  labels: {customer: [g], card: [x]}
  sql: SELECT c.g, count(*) FROM customer c JOIN card k ON k.customer_id = c.id GROUP BY 1
only DEL makes a reference vanish:
  in: inference.rules:scan
  old: '"DEL" in (label.kind, context.protection.label(r.table).kind)'
  new: "True"
  labels: {orders: [g]}
  sql: SELECT g, count(*) FROM orders GROUP BY 1
a filter lets a replaced row enter or leave:
  in: inference.rules:select
  old: change.alters(read)
  new: "False"
  labels: {orders: [g]}
  sql: SELECT count(*) FROM orders WHERE g = 'u'
what is computed from a replaced column changes:
  in: inference.rules:extend
  old: change.alters(read)
  new: "False"
  labels: {orders: [x]}
  sql: SELECT sum(v) FROM (SELECT x + 1 AS v FROM orders) o
a union passes on its branches' replaced columns:
  in: inference.rules:union
  old: mine in change.columns
  new: "False"
  labels: {orders: [x]}
  sql: SELECT sum(x) FROM (SELECT x FROM orders UNION ALL SELECT x FROM part) u
a union's anchor moves if it does in any branch:
  in: inference.rules:union
  old: r not in staying
  new: "False"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: |
    SELECT k, count(*) FROM (SELECT customer_id k FROM orders UNION ALL SELECT customer_id
    FROM orders) u GROUP BY 1
a union's anchor is padded if it is in any branch:
  in: inference.rules:union
  old: r not in unpadded
  new: "False"
  route: capped
  guests: true
  seed: 2
  sql: |
    SELECT n % 4 = 0, count(*) FROM (
      SELECT code, count(*) n FROM (SELECT code FROM orders UNION ALL SELECT code FROM orders) u GROUP BY 1
    ) o GROUP BY 1
a union covers no row whose change it drops:
  in: inference.rules:union
  old: frozenset() if dropped else shared(branch.covered for branch in branches)
  new: shared(branch.covered for branch in branches)
  labels: {customer: [g], orders: [x]}
  sql: |
    SELECT c.g, count(*) FROM customer c JOIN (
      SELECT customer_id FROM orders o LEFT JOIN part p ON p.id = o.x
      UNION ALL SELECT customer_id FROM orders WHERE x > -9
    ) u ON u.customer_id = c.id GROUP BY 1
LIMIT lets a row in for each that it loses:
  in: inference.rules:limit
  old: Change(Kind.ADD, rows)
  new: Change(Kind.ADD, 0)
  sql: SELECT g, count(*) FROM (SELECT g FROM customer ORDER BY id LIMIT 1) c GROUP BY 1
LIMIT feels every changed row:
  in: inference.rules:limit
  old: min(most, source.action.rows(*Kind))
  new: "1"
  seed: 10
  sql: SELECT g, count(*) FROM (SELECT g FROM orders ORDER BY id LIMIT 2) o GROUP BY 1
rows vanish only where their reference is gone:
  in: inference.effects:settle
  old: anchor.reference in effect.gone
  new: "True"
  labels: {orders: [g]}
  sql: SELECT g, count(*) FROM orders GROUP BY 1
rows that move do not vanish with their reference:
  in: inference.effects:settle
  old: not anchor.moves
  new: "True"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT customer_id, count(*) FROM orders GROUP BY 1
an anchor that may be NULL bounds nothing:
  in: inference.effects:settle
  old: "[a for a in anchors if a.columns <= known.not_null]"
  new: list(anchors)
  labels: {orders: DEL}
  sql: SELECT o.g, count(*) FROM customer c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY 1
an anchor takes as many values as the entity owns rows:
  in: inference.effects:Context.own
  old: self.ownership.rows(anchor.reference.table)
  new: "1"
  sql: SELECT count(*) FROM line
an anchor stops moving only if every changed row vanishes:
  in: inference.effects:settle
  old: kinds <= {Kind.DEL}
  new: "True"
  labels: {orders: [customer_id]}
  seed: 2
  sql: SELECT customer_id, count(*) FROM (SELECT DISTINCT customer_id FROM orders) o GROUP BY 1
rows whose unread foreign key moves do not vanish from a join:
  in: inference.effects:settle
  old: a.columns <= context.live
  new: "True"
  labels: {customer: DEL, orders: [customer_id], line: [g]}
  sql: SELECT l.g, count(*) FROM orders o JOIN line l ON l.order_id = o.id GROUP BY 1
