version: 1

tables:
  site:
    columns: [code, group, opens]
  doctor:
    columns: {id: {}, specialty: {}, fee: {range: [0, 150]}}
  user:
    columns:
      site: {}
      number: {}
      card: {}
      insurer: {}
      sex: {values: [f, m]}
      weight (kg): {range: [30, 200]}
      größe: {range: [1, 2.2]}
      address: {}
  visit:
    columns:
      id: {}
      day: {range: [2024-01-01, 2024-12-31]}
      site: {}
      number: {}
      starts: {range: ["08:00", "18:00"]}
      lasts: {range: ["0 minutes", "1 hour"]}
      pain: {range: [0, 10]}
      cents: {range: [0, 20000]}
      codes: {}
    max_frequency: {"site, number": 5}
  order:
    columns: {id: {}, card: {}, doctor_id: {}, count: {range: [1, 4]}, select: {}}
    max_frequency: {card: 3, doctor_id: 80}
  reading:
    columns: {site: {}, number: {}, kind: {values: [pulse, temperature]}, value: {range: [0, 250]}}
    foreign_keys: {"site, number": user}
    max_frequency: {"site, number": 10}
  long_visit:
    columns: {id: {}, site: {}, number: {}, euros: {range: [0, 200]}}
    primary_key: [id]
    foreign_keys: {"site, number": user}
    max_frequency: {"site, number": 5}

public: [site]

protect:
  patients:
    entity: user
    budget: {epsilon: 10}
    labels: {user: DEL, visit: DEL, order: DEL, reading: DEL, long_visit: DEL}
  doctors:
    entity: doctor
    budget: {epsilon: 10}
    labels:
      doctor: {REP: [fee]}
      order: {REP: [count]}
