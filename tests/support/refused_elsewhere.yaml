# The cases of the corpus that PostgreSQL answers and another engine refuses, by title.
duckdb: &duckdb
  - "corners: a window frame of time"
  - "corners: cleaning a path with a regular expression"
  - "corners: containment in a JSON document"
  - "public_facts: a recursive walk of a public tree"
  - "public_facts: unnesting a public array"
