# Stands in for the reader of a page, who copies a password and opens a second terminal.
set -euo pipefail
trap 'for job in $(jobs -p); do kill "$job"; done; wait' EXIT

dp4sql() {
    case "$1 ${2-} ${3-}" in
    "analyst add ann" | "analyst password ann") PGPASSWORD=$(command dp4sql "$@" | tail -n 1) ;;
    serve*) if [ "$BASH_SUBSHELL" -gt 0 ]; then exec dp4sql "$@"; else (exec dp4sql "$@") & fi ;;
    *) command dp4sql "$@" ;;
    esac
}

psql() {
    until pg_isready --quiet --host 127.0.0.1 --port "$PROXY_PORT"; do
        [ -n "$(jobs -pr)" ] && sleep 0.1 || return
    done
    PGPASSWORD=$PGPASSWORD command psql --no-psqlrc --set ON_ERROR_STOP=1 "$@"
}
