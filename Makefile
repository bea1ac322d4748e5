# Each target sets up what it needs, so `make demo` and `make test` work on a fresh machine.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo install postgres test test-trino lint format wheel lock

demo: install
	@exec .venv/bin/dp4sql demo

install: .venv/.runtime postgres

postgres: .venv/.runtime
	@sh scripts/install-postgres.sh .venv

# For some of the tests: make test ARGS='tests/policy -x'
test: .venv/.dev postgres
	tests/clients/install.sh
	.venv/bin/pytest $(ARGS)

# The engine tests again, on a Trino coordinator and worker. It needs micromamba, and downloads 750 MB.
test-trino: .venv/.dev postgres
	test -d .venv/trino || micromamba create --yes --prefix .venv/trino --channel conda-forge trino-server
	DP4SQL_TEST_TRINO=$(CURDIR)/.venv/trino DP4SQL_TEST_ENGINES=trino \
		.venv/bin/pytest --timeout 3600 -k trino tests/engines tests/differential tests/oracle $(ARGS)

lint: .venv/.dev
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy

format: .venv/.dev
	.venv/bin/ruff check --fix-only .
	.venv/bin/ruff format .

wheel: .venv/.runtime
	.venv/bin/pip wheel --quiet --no-deps --wheel-dir dist .

# Keeps the versions that still fit. For the newest: make lock ARGS=--upgrade
lock: .venv/.runtime
	.venv/bin/pip install --quiet uv
	.venv/bin/uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock $(ARGS) pyproject.toml

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'dp4sql needs Python 3.11 or later. Name one: make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml requirements.lock | .venv/bin/pip
	.venv/bin/pip install --quiet --constraint requirements.lock --editable .
	@touch $@

.venv/.dev: .venv/.runtime
	.venv/bin/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	@touch $@
