#!/bin/sh
# Installs the clients that these tests drive and that pip cannot supply. A test whose client is still
# missing is skipped, unless CI is set.
set -eu
cd "$(dirname "$0")/../.."

missing=""
need() { missing="$missing $*"; }
command -v psql >/dev/null || need postgresql-client
command -v openssl >/dev/null || need openssl
command -v javac >/dev/null || need default-jdk-headless
[ -e /usr/share/java/postgresql.jar ] || need libpostgresql-jdbc-java
grep -qs psqlodbcw /etc/odbcinst.ini || need odbc-postgresql
command -v isql >/dev/null || need unixodbc
command -v npm >/dev/null || need nodejs npm

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
if [ -n "$missing" ]; then
    # shellcheck disable=SC2086
    { as_root apt-get update -qq \
        && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
    } || echo "Could not install:$missing" >&2
fi

if command -v npm >/dev/null && [ ! -d .venv/node/node_modules/pg-cursor ]; then
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix .venv/node pg@8 pg-cursor@2 \
        || echo "Could not install node-postgres" >&2
fi
