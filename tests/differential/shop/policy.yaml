version: 1

tables:
  countries:
    columns: {code: {}, name: {}, region: {}, eu: {}}
  categories:
    columns: {id: {}, name: {}, parent_id: {}}
  products:
    columns: {id: {}, category_id: {}, name: {}, price: {range: [0, 200]}, weight: {range: [0, 5]}, active: {}, launched_on: {}, tags: {}}
  customers:
    columns:
      id: {}
      email: {}
      country_code: {}
      city: {}  # no public set of values, so grouping by it spends δ
      Tier: {}
      age: {range: [18, 79]}
      birth_date: {range: [1945-01-01, 2007-12-31]}
      newsletter: {}
      signedUpAt: {range: ["2023-01-01 00:00:00+00", "2023-12-31 23:59:59+00"]}
  orders:
    columns:
      id: {}
      customer_id: {}
      status: {}
      channel: {values: [web, app, store]}
      placed_at: {range: ["2023-01-01 00:00:00+00", "2024-12-31 23:59:59+00"]}
      shipped_on: {range: [2023-01-01, 2025-01-31]}
      total: {range: [0, 1000]}
      discount: {range: [0, 0.25]}
      coupon: {}
      is_gift: {}
    max_frequency: {customer_id: 20}
  order_items:
    columns: {order_id: {}, line_no: {range: [1, 3]}, product_id: {}, quantity: {range: [1, 5]}, unit_price: {range: [0, 200]}}
    max_frequency: {order_id: 3, product_id: 150}
  payments:
    columns:
      id: {}
      order_id: {}
      method: {values: [card, paypal, transfer]}
      amount: {range: [-500, 1000]}
      paid_at: {range: ["2023-01-01 00:00:00", "2025-01-01 23:59:59"]}
    max_frequency: {order_id: 2}
  reviews:
    columns:
      id: {}
      customer_id: {}
      product_id: {}
      stars: {range: [1, 5]}
      written_on: {range: [2024-01-01, 2024-12-31]}
      would_rebuy: {}
    max_frequency: {customer_id: 8, product_id: 30}
  employees:
    columns: {id: {}, name: {}, department: {}, hired_on: {}, salary: {range: [0, 150000]}}
  analytics.Sessions:
    columns:
      sessionId: {}
      customerId: {}
      startedAt: {range: ["2024-01-01 00:00:00+00", "2024-03-31 23:59:59+00"]}
      platform: {}
      utmSource: {values: [search, social, email]}
      durationSeconds: {range: [0, 3600]}
    max_frequency: {customerId: 15}
  analytics.events:
    columns:
      id: {}
      customer_id: {}
      session_id: {}
      event_type: {values: [page_view, search, add_to_cart, checkout, purchase]}
      ts: {range: ["2024-01-01 00:00:00+00", "2024-03-31 23:59:59+00"]}
      path: {}
      load_ms: {range: [0, 2500]}
      properties: {}
    max_frequency: {customer_id: 50, session_id: 5}
    same_owner: [customer_id, session_id]

public: [countries, categories, products]

# These budgets protect nobody. They let a test drown the noise and compare with the true answer.
protect:
  customers:
    entity: customers
    budget: {epsilon: 1.0e+24, delta: 0.5}
    labels:
      customers: DEL
      orders: DEL
      order_items: DEL
      payments: DEL
      reviews: {REP: [customer_id, would_rebuy]}
      analytics.Sessions: DEL
      analytics.events: DEL
  pay:
    entity: employees
    budget: {epsilon: 1.0e+24}
    labels:
      employees: {REP: [salary]}

queries:
  max_epsilon: 1.0e+18
