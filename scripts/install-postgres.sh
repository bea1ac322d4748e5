#!/bin/sh
# Installs PostgreSQL's server and psql, unless dp4sql already finds a server: install-postgres.sh VENV
# With root or sudo they come from the system's package manager. Without, they are unpacked into VENV.
set -eu

venv=$(cd "$1" && pwd)
home=$venv/postgres

found() {
    "$venv/bin/python" -c 'from dp4sql_proxy.mirror.installation import find_binaries as f; f()' 2>/dev/null
}
has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
can_be_root() { [ "$(id -u)" = 0 ] || { has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; }; }

install_for_system() {
    if has apt-get; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql
    elif has dnf; then as_root dnf install -y postgresql-server postgresql
    elif has zypper; then as_root zypper install -y postgresql-server postgresql
    elif has pacman; then as_root pacman -S --needed --noconfirm postgresql
    elif has apk; then as_root apk add postgresql postgresql-client
    fi
}

# Debian's packages, and whichever of their libraries this system lacks.
unpack_debian_packages() (
    mkdir -p "$home/apt/lists/partial"
    cd "$home/apt"
    set -- -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o Debug::NoLocking=true
    apt-get "$@" update
    apt-get "$@" --simulate --no-install-recommends install postgresql |
        awk '$1 == "Inst" { print $2 }' | xargs apt-get "$@" download
    for package in *.deb; do dpkg -x "$package" "$home"; done
    rm -r "$home/apt"
    libraries=$(printf '%s:' "$home"/usr/lib/*-linux-* "$home"/lib/*-linux-*)
    for program in "$home"/usr/lib/postgresql/*/bin/*; do
        wrapper=$venv/bin/${program##*/}
        printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "${libraries%:}" "$program" >"$wrapper"
        chmod +x "$wrapper"
    done
)

install_with_conda() {
    "$1" create --yes --quiet --prefix "$home" --override-channels --channel conda-forge postgresql
    for program in initdb postgres pg_ctl psql pgbench; do ln -sf "$home/bin/$program" "$venv/bin/"; done
}

found && exit 0
echo "Installing PostgreSQL's server, which dp4sql runs privately." >&2
if [ "$(uname)" = Darwin ] && has brew; then brew install postgresql@17
elif can_be_root; then install_for_system
elif has apt-get; then unpack_debian_packages
fi
for conda in micromamba mamba conda; do
    if ! found && has "$conda"; then install_with_conda "$conda"; fi
done
found || {
    echo "Install PostgreSQL 14 or later, and set DP4SQL_POSTGRES_BIN to the folder that holds initdb." >&2
    exit 1
}
