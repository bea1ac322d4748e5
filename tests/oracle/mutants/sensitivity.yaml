a row that changes group moves two cells:
  in: inference.actions:_distance
  old: 2 * largest
  new: largest
  labels: {orders: [g]}
  sql: SELECT g, count(*) FROM orders GROUP BY 1
a replaced value can cross its whole range:
  in: inference.actions:_distance
  old: width if change.alters(reads) else 0
  new: min(width, largest) if change.alters(reads) else 0
  labels: {orders: [x]}
  sql: SELECT sum(x) FROM orders
a row that may vanish may instead stay and change:
  in: inference.actions:_distance
  old: max(largest, in_place)
  new: largest
  labels: {orders: [x, g]}
  sql: SELECT sum(x) FROM orders WHERE g <> 'v'
a row that may change may instead vanish:
  in: inference.actions:_distance
  old: max(largest, in_place)
  new: largest if change.kind is not Kind.ANY else in_place
  labels: {orders: [g]}
  sql: SELECT count(*) FROM orders WHERE g = 'u'
the low end of a range can be the larger:
  in: inference.actions:Action.sensitivity
  old: max(-low, high)
  new: high
  sql: SELECT sum(-x) FROM orders
what appears offsets what vanishes only in one cell:
  in: inference.actions:Action.sensitivity
  old: not keys
  new: "True"
  sql: SELECT g, count(*) FROM (SELECT g FROM customer ORDER BY id LIMIT 1) c GROUP BY 1
what appears offsets what vanishes only if they have one sign:
  in: inference.actions:Action.sensitivity
  old: low >= 0 or high <= 0
  new: "True"
  sql: SELECT sum(x) FROM (SELECT x FROM customer ORDER BY id LIMIT 1) c
like changes add up:
  in: inference.actions:Action.of
  old: merged.get(like, 0) + change.rows
  new: max(merged.get(like, 0), change.rows)
  sql: SELECT count(*) FROM (SELECT x FROM orders UNION ALL SELECT x FROM visit) u
a filtered count may count nothing:
  in: planner.estimation.tallies:Term.counting
  old: Fraction(call.filter is None)
  new: Fraction(1)
  labels: {orders: [y]}
  sql: SELECT count(y) FROM orders
a value that may be NULL widens its range to hold 0:
  in: planner.estimation.calls:Recipes._summed
  old: condition != TRUE
  new: "False"
  labels: {orders: [y]}
  sql: SELECT sum(y) FROM orders
summed values are clamped:
  in: planner.estimation.quantities:Quantity.of
  old: apply("least", apply("greatest", filled, number(low, exact.type)), number(high, exact.type))
  new: filled
  sql: SELECT sum(y) FROM orders
