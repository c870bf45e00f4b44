# Every target sets up what it needs, in .venv and .control-plane.
PYTHON ?= python3
BIN := .venv/bin
CONTROL_PLANE := kubernetes-server=1.34 kubernetes-client=1.34 etcd prometheus
CONTROL_PLANES := .control-plane/bin/kube-scheduler .control-plane-1.32/bin/kube-scheduler
SEEDED := tests/cluster/differential tests/cluster/planners

.PHONY: demo install-all test test-browser test-cluster test-cluster-seeded test-cluster-rest test-wheel lint bench bench-live

demo: .venv/installed
	$(BIN)/hostler load --shape mixed --nodes 5000 --pods 20000

install-all: .venv/installed-browser $(CONTROL_PLANES)

test: .venv/installed-dev
	$(BIN)/pytest

test-browser: .venv/installed-browser .control-plane/bin/kube-scheduler
	$(BIN)/pytest tests/browser

test-cluster: .venv/installed-dev $(CONTROL_PLANES)
	$(BIN)/pytest tests/cluster

# The two parts of test-cluster, which can run side by side.
test-cluster-seeded: .venv/installed-dev $(CONTROL_PLANES)
	$(BIN)/pytest $(SEEDED)

test-cluster-rest: .venv/installed-dev $(CONTROL_PLANES)
	$(BIN)/pytest tests/cluster $(addprefix --ignore=,$(SEEDED))

test-wheel: .venv/installed-dev
	nice bash .ci/wheel

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .control-plane/bin/kube-scheduler
	$(BIN)/python -m benchmarks.throughput

bench-live: .venv/installed-dev .control-plane/bin/kube-scheduler
	$(BIN)/python -m benchmarks.live

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Hostler needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml hatch_build.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml hatch_build.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

.venv/installed-browser: pyproject.toml hatch_build.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev,browser]'
	@touch $@ .venv/installed-dev .venv/installed

.control-plane/bin/kube-scheduler:
	@command -v micromamba >/dev/null || { echo "The control plane comes from conda-forge: install micromamba first." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.control-plane" --channel conda-forge $(CONTROL_PLANE)

# One after the other, since they share micromamba's cache.
.control-plane-%/bin/kube-scheduler: | .control-plane/bin/kube-scheduler
	micromamba create --yes --quiet --prefix "$(CURDIR)/.control-plane-$*" --channel conda-forge kubernetes-server=$*
