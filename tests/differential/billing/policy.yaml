# As `dp4sql init` drafts it, less its comments.
version: 1

tables:
  plans: {columns: [code, tier, monthly_cents, features]}
  fx_rates: {columns: [currency, month, usd]}
  accounts:
    columns: [id, name, country, created_at, referred_by, tags, attrs, deleted_at]
    not_owned_through: [referred_by]
  members:
    columns: {account_id: {}, seat: {}, email: {}, role: {values: [owner, admin, viewer]}, last_seen: {}}
  subscriptions:
    columns:
      id: {}
      account_id: {}
      plan_code: {}
      status: {}
      seats: {range: [1, 500]}
      started_on: {}
      ended_on: {}
      discount: {}
  invoices:
    columns: [id, account_id, subscription_id, currency, total, issued_at, paid_at]
    same_owner: [account_id, subscription_id]
  invoice_lines: {columns: [invoice_id, line, kind, quantity, unit_price]}
  events: {columns: [id, account_id, seat, name, at, seconds, flags, props]}

public: [plans, fx_rates]

protect:
  accounts:
    entity: accounts
    budget: {epsilon: 10}
    labels: {accounts: DEL, members: DEL, subscriptions: DEL, invoices: DEL, invoice_lines: DEL, events: DEL}
