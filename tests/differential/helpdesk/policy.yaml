# Labels and keys alone: no values, ranges or frequencies.
version: 1

tables:
  plans: {columns: [id, name, price]}
  teams: {columns: [id, name]}
  queues: {columns: [id, team_id, name]}
  days: {columns: [day, is_holiday]}
  users: {columns: [id, plan_id, country, joined_on, is_admin]}
  tickets: {columns: [id, user_id, queue_id, priority, opened_at, minutes, fee]}
  replies: {columns: [id, ticket_id, words]}
  invoices:
    columns: [number, user_id, issued_on, net, tax]
    primary_key: [number]
    foreign_keys: {user_id: users}
  refunds:
    columns: [number, invoice, amount]
    primary_key: [number]
    foreign_keys: {invoice: invoices}

public: [plans, teams, queues, days]

protect:
  users:
    entity: users
    budget: {epsilon: 10}
    labels: {users: DEL, tickets: DEL, replies: DEL, invoices: DEL, refunds: DEL}
