# The sample university behind the proxy:
#   docker compose up --build --wait
#   psql postgresql://demo:demo@127.0.0.1:6543/university
# The passwords here guard generated data. For real data, see docs/operations.md.
name: dp4sql

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_DB: university
      POSTGRES_PASSWORD: sample
    configs:
      - {source: schema, target: /docker-entrypoint-initdb.d/1-schema.sql}
      - {source: data, target: /docker-entrypoint-initdb.d/2-data.sql}
      - {source: reader, target: /docker-entrypoint-initdb.d/3-reader.sql}
    volumes: [database:/var/lib/postgresql/data]
    networks: [backing]
    healthcheck:
      # Over TCP, which opens only once the data is loaded.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30

  proxy:
    build: .
    entrypoint: [sh, -c]
    command:
      - |
        [ -d "$$DP4SQL_STATE" ] || echo demo | dp4sql analyst add demo --password-stdin
        exec dp4sql serve
    environment:
      DP4SQL_DB: postgresql://reader:sample@database/university
      DP4SQL_POLICY: /etc/dp4sql/policy.yaml
      DP4SQL_STATE: /var/lib/dp4sql/state
      DP4SQL_LISTEN: 0.0.0.0:6543
      DP4SQL_MONITOR: 127.0.0.1:9187
      # The port is published on the host's loopback alone. To publish it further, use TLS instead.
      DP4SQL_TLS_TERMINATED_ELSEWHERE: "true"
    configs:
      - {source: policy, target: /etc/dp4sql/policy.yaml}
    volumes: [ledger:/var/lib/dp4sql]
    networks: [backing, default]
    ports: ["127.0.0.1:6543:6543"]
    init: true
    stop_grace_period: 35s
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9187/health')"]
      interval: 5s
      start_period: 20s

configs:
  schema: {file: dp4sql_proxy/demo/schema.sql}
  data: {file: dp4sql_proxy/demo/data.sql}
  policy: {file: dp4sql_proxy/demo/policy.yaml}
  reader:
    content: CREATE ROLE reader LOGIN PASSWORD 'sample' IN ROLE pg_read_all_data;

networks:
  backing: {internal: true}

volumes:
  database:
  ledger:
