# Every target does its own set-up. All that it needs is Python 3.11 or later, with venv.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PIP_INSTALL := -P -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# -P, because the bare folder names in this directory would shadow other packages.
MODULE := PYTHONPATH=. $(BIN)/python -P -m

.PHONY: run install test lint test-servers test-guest dashboards bench bench-calibration

# ARGS goes to the command, as in `make run ARGS="--for 10d"` or `make test ARGS="-k drift"`.
run: install
	@exec $(BIN)/soakd run $(ARGS)

install: .venv/has-soakd

test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --dist=loadfile $(ARGS)

lint: .venv/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs micromamba.
test-servers: .venv/has-tools .servers/ollama/bin .servers/llama.cpp/bin
	PATH="$(CURDIR)/.servers/ollama/bin:$(CURDIR)/.servers/llama.cpp/bin:$$PATH" \
		$(BIN)/pytest -m real_servers --fail-on-skip $(ARGS)

# Needs root on Debian, qemu-system-x86 and mmdebstrap.
test-guest: .venv/has-tools
	$(MODULE) tests.guest.run $(ARGS)

dashboards: .venv/has-tools
	$(MODULE) soakd.grafana.generator

bench: bench-footprint

bench-%: .venv/has-tools
	$(MODULE) tests.benchmarks.$* $(ARGS)

bench-calibration: .venv-otava/has-otava
	PYTHONPATH=. .venv-otava/bin/python -P -m tests.benchmarks.calibration $(ARGS)

.venv/bin/pip .venv-otava/bin/pip:
	$(or $(PYTHON),$(error soakd needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python)) \
		-m venv $(@:/bin/pip=)

.venv/has-soakd: pyproject.toml constraints.txt | .venv/bin/pip
	@echo "Installing soakd and its dependencies into .venv"
	$(BIN)/python $(PIP_INSTALL) --editable .
	@touch $@

.venv/has-tools: pyproject.toml constraints.txt | .venv/bin/pip
	$(BIN)/python $(PIP_INSTALL) --editable '.[dev]'
	@touch $@ .venv/has-soakd

# Otava, which the calibration compares with, pins other versions of NumPy and SciPy.
.venv-otava/has-otava: pyproject.toml | .venv-otava/bin/pip
	.venv-otava/bin/pip install --quiet apache-otava==0.8.0
	.venv-otava/bin/pip install --quiet --no-deps --editable .
	@touch $@

# A prefix each: in a shared one, Ollama's runner loads llama.cpp's libggml and crashes.
.servers/%/bin:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.servers/$*" --channel conda-forge '$*=*=cpu*'
