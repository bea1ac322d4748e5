a changed row reaches every row that it meets:
  in: inference.joins:carried
  old: times(change.rows, meets)
  new: change.rows
  labels: {customer: [g]}
  sql: SELECT c.g, count(*) FROM customer c JOIN orders o ON o.customer_id = c.id GROUP BY 1
both sides' changes count:
  in: inference.joins:inner
  old: "[*carried(left, right), *carried(right, left)]"
  new: carried(left, right)
  sql: SELECT count(*) FROM customer c JOIN transfer t ON t.sender_id = c.id
an absorbed parent's columns change with the child:
  in: inference.joins:carried
  old: change.columns | beneath.columns
  new: change.columns
  labels: {customer: [g], orders: [x]}
  sql: SELECT c.g, sum(o.x) FROM customer c JOIN orders o ON o.customer_id = c.id WHERE o.x < 9 GROUP BY 1
a row whose key changes gets other partners:
  in: inference.joins:carried
  old: partners_swap or change.alters(side.keys)
  new: partners_swap
  labels: {visit: [customer_id]}
  seed: 2
  sql: SELECT c.id, count(*) FROM visit v JOIN customer c ON c.id = v.customer_id GROUP BY 1
a partner that may vanish may be swapped for another:
  in: inference.joins:carried
  old: c.kind is not Kind.REP
  new: c.kind in (Kind.ADD, Kind.DEL)
  labels: {customer: [x], orders: [note]}
  seed: 32
  sql: |
    SELECT o.g, count(*) FROM customer c JOIN orders o ON o.customer_id = c.id
    WHERE c.x > -9 AND o.note = 'a' GROUP BY 1
a row may start or stop matching:
  in: inference.joins:carried
  old: partners_flip or change.alters(side.tested)
  new: partners_flip
  labels: {line: [x]}
  sql: SELECT count(*) FROM line l JOIN part p ON p.id = l.part_id AND l.x > p.x
an absorbed partner may start or stop matching:
  in: inference.joins:carried
  old: any(change.alters(other.tested) for change in beneath)
  new: "False"
  labels: {customer: [x], orders: [y]}
  sql: SELECT sum(greatest(o.y, 4)) FROM customer c JOIN orders o ON o.customer_id = c.id AND o.x < c.x
a row with many partners loses some and gains others:
  in: inference.joins:carried
  old: (Change(Kind.DEL, rows), Change(Kind.ADD, rows))
  new: (Change(Kind.DEL, rows),)
  labels: {customer: [x]}
  sql: SELECT l.id, count(*) FROM customer c JOIN line l ON l.order_id = (c.x + 5) / 4 + 1 GROUP BY 1
a nullable key filters a key join:
  in: inference.joins:inner
  old: child.facts.not_null.issuperset(key.columns)
  new: "True"
  labels: {visit: [customer_id]}
  sql: SELECT count(*) FROM visit v JOIN customer c ON c.id = v.customer_id
a side absorbs only changes that stay with the entity:
  in: inference.joins:absorbs
  old: not anchor.moves
  new: "True"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT c.id, count(*) FROM customer c JOIN orders o ON o.customer_id = c.id WHERE c.x > -9 GROUP BY 1
a side absorbs only what it is joined to by key:
  in: inference.joins:absorbs
  old: name_one_row(reference, anchor.reference, side.facts, other.facts, side.strictly_on)
  new: "True"
  seed: 2
  sql: SELECT count(*) FROM customer a JOIN customer b ON a.code = b.id
NULL keys that match join different guests:
  in: inference.joins:Side.strictly_on
  old: not e.null_safe or e.left in self.facts.not_null
  new: "True"
  route: capped
  guests: true
  sql: SELECT count(*) FROM orders a JOIN orders b ON a.customer_id IS NOT DISTINCT FROM b.customer_id
a lost match leaves a padded row:
  in: inference.joins:outer
  old: Change(kind, times(rows, 2 if change.alters(right.keys) else 1), right.columns)
  new: Change(change.kind, rows, change.columns)
  sql: SELECT l.g, count(*) FROM part p LEFT JOIN line l ON l.part_id = p.id GROUP BY 1
a left row with many matches may lose a pair outright:
  in: inference.joins:outer
  old: left.meets <= 1
  new: "True"
  sql: SELECT count(*) FROM part p LEFT JOIN line l ON l.part_id = p.id
a right row that moves touches two left rows:
  in: inference.joins:outer
  old: 2 if change.alters(right.keys) else 1
  new: "1"
  labels: {customer: [code]}
  seed: 12
  sql: SELECT p.id, c.g IS NULL, count(*) FROM part p LEFT JOIN customer c ON c.code = p.id GROUP BY 1, 2
a replaced right row may stop matching:
  in: inference.joins:outer
  old: not change.alters(right.tested)
  new: "True"
  labels: {customer: [x]}
  seed: 6
  sql: SELECT c.g, count(*) FROM part p LEFT JOIN customer c ON c.id = p.id AND c.x > p.x GROUP BY 1
a left row that stops matching is padded:
  in: inference.joins:carried
  old: not swaps and not keeps_unmatched
  new: not swaps
  labels: {line: [x]}
  sql: SELECT p.g, count(*) FROM line l LEFT JOIN part p ON p.id = l.part_id AND l.x > p.x GROUP BY 1
a full join feels both sides:
  in: inference.joins:join
  old: "[*full(left, right), *full(right, left)]"
  new: full(left, right)
  sql: SELECT count(*) FROM part p FULL JOIN customer c ON c.id = p.id
a full join pads the side that is lost:
  in: inference.joins:full
  old: side.columns
  new: change.columns
  seed: 2
  sql: SELECT c.g, count(*) FROM part p FULL JOIN customer c ON c.id = p.id GROUP BY 1
a row that moves in a full join leaves one pair and enters another:
  in: inference.joins:full
  old: 2 if change.alters(side.tested) else 1
  new: "1"
  labels: {customer: [code]}
  sql: SELECT p.id, c.g, count(*) FROM part p FULL JOIN customer c ON c.code = p.id GROUP BY 1, 2
a semi join filters its left side:
  in: inference.joins:existence
  old: change.alters(left.tested)
  new: "False"
  labels: {customer: [x]}
  seed: 5
  sql: SELECT count(*) FROM customer WHERE x IN (SELECT id FROM part)
an absorbed right side can flip a replaced row:
  in: inference.joins:existence
  old: absorbed and change.kind is Kind.REP
  new: "False"
  labels: {customer: [y], orders: DEL}
  sql: SELECT sum(greatest(y, 4)) FROM customer WHERE id IN (SELECT customer_id FROM orders)
a left row can lose its last match:
  in: inference.joins:existence
  old: times(change.rows, right.meets)
  new: change.rows
  labels: {customer: [g]}
  sql: SELECT count(*) FROM orders WHERE customer_id IN (SELECT id FROM customer WHERE g = 'u')
a right row that moves takes one match away and gives another:
  in: inference.joins:existence
  old: change.alters(right.keys)
  new: "False"
  labels: {customer: [code]}
  seed: 12
  sql: SELECT id, count(*) FROM part WHERE id IN (SELECT code FROM customer) GROUP BY 1
a replaced right row is felt if the condition reads it:
  in: inference.joins:existence
  old: c.kind is not Kind.REP or c.alters(right.tested)
  new: c.kind is not Kind.REP
  labels: {customer: [code]}
  sql: SELECT id FROM part WHERE id IN (SELECT code FROM customer)
a semi join loses what its right side loses:
  in: inference.joins:existence
  old: (change.kind is Kind.DEL) == wanted
  new: "False"
  seed: 2
  sql: |
    SELECT count(*) FROM (
      SELECT id FROM part WHERE id IN (SELECT id FROM customer) UNION ALL SELECT id FROM customer
    ) u
a row that changes owner meets the new owner's rows:
  in: inference.joins:_inner_anchors
  old: a.moves or right_moves
  new: a.moves
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT c.g, count(*) FROM customer c JOIN orders o ON o.customer_id = c.id GROUP BY 1
a row on the left that changes owner meets the new owner's rows:
  in: inference.joins:_inner_anchors
  old: b.moves or left_moves
  new: b.moves
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT c.g, count(*) FROM orders o JOIN customer c ON o.customer_id = c.id GROUP BY 1
a join across entities has no anchor:
  in: inference.joins:_inner_anchors
  old: not other.effect.action or absorbs(side, other)
  new: "True"
  route: capped
  sql: SELECT count(*) FROM customer a JOIN customer b ON a.g = b.g
a semi join across entities has no anchor:
  in: inference.joins:_kept_anchors
  old: linked or not right.effect.action or absorbs(left, right)
  new: "True"
  route: capped
  sql: SELECT count(*) FROM orders a WHERE g IN (SELECT g FROM customer WHERE id = 1)
moving rows reach other owners through a semi join:
  in: inference.joins:_kept_anchors
  old: not a.moves and not b.moves
  new: "True"
  labels: {customer: DEL, orders: [customer_id]}
  seed: 2
  sql: SELECT g, count(*) FROM customer WHERE id IN (SELECT customer_id FROM orders) GROUP BY 1
an outer join pads its right side's anchors:
  in: inference.joins:_padded_anchors
  old: replace(anchor, padded=True)
  new: anchor
  labels: {orders: DEL}
  seed: 2
  sql: |
    SELECT n, count(*) FROM (
      SELECT o.customer_id, count(*) n FROM customer c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY 1
    ) d GROUP BY 1
