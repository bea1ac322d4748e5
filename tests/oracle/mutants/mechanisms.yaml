a purse pays for no less noise than its ε allows:
  in: mechanisms.noise:Purse.scale
  old: s / self._epsilon[p]
  new: s / self._epsilon[p] * Fraction(99, 100)
  sql: SELECT count(*) FROM orders
the scale serves the most demanding protection:
  in: mechanisms.noise:Purse.scale
  old: max
  new: min
  second: {part: DEL}
  sql: SELECT count(*) FROM line
what is taken from a purse leaves it:
  in: mechanisms.noise:Purse.take
  old: left - taken[protection]
  new: left
  route: capped
  sql: SELECT count(*) FROM line
aggregates share the query's ε:
  in: planner.estimator:_divide
  old: epsilon[p] * weight / weights[p]
  new: epsilon[p]
  sql: SELECT count(*), sum(x) FROM orders
releases share the query's ε:
  in: planner.steps:Steps.needed_by
  old: len(steps) == 1
  new: "True"
  sql: SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM line)
an owner is scaled down to the cap:
  in: mechanisms.ladder:weight
  old: norm_bound <= cap
  new: norm_bound <= 2 * cap
  route: capped
  seed: 33
  sql: SELECT count(*) FROM line
a rung's bound covers every norm on it:
  in: mechanisms.ladder:bound
  old: rung / RUNGS_PER_OCTAVE
  new: (rung - 1) / RUNGS_PER_OCTAVE
  route: capped
  sql: SELECT sum(x) FROM line
an owner's norm spans all its groups:
  in: planner.estimation.tallies:_ranked
  old: rows.one_group_each
  new: "True"
  route: capped
  sql: SELECT id, part_id, count(*) FROM line GROUP BY 1, 2
a norm adds magnitudes:
  in: planner.estimation.tallies:_ranked
  old: term.low >= 0
  new: "True"
  route: capped
  sql: SELECT id % 2 = 0, sum(id % 2 * 5 - 2) FROM line GROUP BY 1
an owner that survives moves twice the cap:
  in: planner.estimation.rows:Rows.per_owner
  old: gone or one_sided
  new: "True"
  labels: {line: [g]}
  route: capped
  seed: 3
  sql: SELECT g, count(*) FROM line GROUP BY 1
a survivor moves one cap only in a single cell:
  in: planner.estimation.sums:Statistic.per_cap
  old: not cells
  new: "True"
  labels: {line: [g]}
  route: capped
  seed: 3
  sql: SELECT g, count(*) FROM line GROUP BY 1
a survivor moves one cap only with values of one sign:
  in: planner.estimation.sums:Statistic.per_cap
  old: term.low >= 0 or term.high <= 0
  new: "True"
  labels: {line: [x]}
  route: capped
  sql: SELECT sum(x) FROM line
a survivor moves between two bins of the histogram that chooses the cap:
  in: planner.estimation.sums:Statistic.problem
  old: self.rows.per_owner()
  new: self.rows.per_owner(one_sided=True)
  labels: {line: [y]}
  route: capped
  sql: SELECT sum(y) FROM line
a distinct value may be shared between owners:
  in: planner.estimation.rows:Rows.distinct
  old: actions(relation, read, self.policy)
  new: self.actions
  labels: {line: [g]}
  sql: SELECT count(DISTINCT g) FROM line
an owner's summary survives with its rows:
  in: planner.estimation.rows:Rows.by_owner
  old: Change(Kind.DEL, 1) if vanishes else Change(Kind.ANY, 1, read)
  new: Change(Kind.DEL, 1)
  labels: {line: [x]}
  route: auto
  sql: SELECT max(x) FROM line
a survey counts each of its points:
  in: planner.estimation.surveys:_locate
  old: multiple * survey.points
  new: multiple
  route: capped
  sql: SELECT variance(x) FROM line
a product spans all its corners:
  in: planner.estimation.moments:Centring._span
  old: Fraction(0) if is_square else min(corners)
  new: Fraction(0)
  labels: {orders: [x, y]}
  sql: SELECT covar_pop(x, y) FROM orders
a value decides its bin in a histogram of ranks:
  in: planner.estimation.bins:deciding
  old: reads(*sample.rows.keys, sample.values[0].value)
  new: reads(*sample.rows.keys)
  labels: {orders: [x]}
  sql: SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY x) FROM orders
only a total that no entity changes is exact:
  in: planner.estimation.releases:_has_public_total
  old: bound == 0
  new: "True"
  sql: SELECT g, count(*) FROM orders GROUP BY 1
an owner has only so many votes:
  in: planner.estimation.keys:GroupChoice._ballots
  old: constant(votes, INT8)
  new: constant(votes + 1, INT8)
  route: capped
  sql: SELECT note, count(*) FROM line GROUP BY 1
a threshold hides a group of one entity:
  in: mechanisms.thresholds:Threshold.of
  old: max(k, 1)
  new: max(k, 1) - 1
  sql: SELECT note, count(*) FROM customer GROUP BY 1
chosen groups come in an order of their own:
  in: planner.estimation.keys:GroupChoice.choose
  old: '[(text is None, text or "") for text in key]'
  new: counts[key]
  seed: 3
  sql: SELECT note, count(*) FROM line GROUP BY 1
choosing groups is charged δ:
  in: planner.estimator:Estimator.cost
  old: p in choosing
  new: "False"
  sql: SELECT note, count(*) FROM customer GROUP BY 1
