# Every target does its own set-up. All that it needs is Python 3.11 or later, with venv.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PIP_INSTALL := -P -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# -P, because the bare folder names in this directory would shadow other packages.
MODULE := PYTHONPATH=. $(BIN)/python -P -m
MAIN_JOB := tests/release/test_main_job.py tests/release/test_fixture.py tests/daemon/engine/test_fetch.py
# With bytecode, since the tests start soakd hundreds of times.
TESTING := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=
UV_PIP := .venv-oldest/bin/uv pip
IN_OLDEST := --python .venv-oldest/bin/python --only-binary :all: --quiet

.PHONY: run install test pytest lint test-oldest test-servers test-guest manual dashboards pictures bench bench-calibration bench-sharing \
	bench-turns bench-own_calls bench-causes bench-openclaw_notes bench-month

# ARGS goes to the command, as in `make run ARGS="--for 10d"` or `make test ARGS="-k drift"`.
run: install
	@exec $(BIN)/soakd run $(ARGS)

install: .venv/has-soakd

# Side by side, since mypy keeps only one core busy.
test: .venv/has-tools
	@$(MAKE) --no-print-directory --jobs=2 lint pytest

pytest: .venv/has-tools
	$(TESTING) $(BIN)/pytest --numprocesses=auto --dist=loadfile \
		--no-loadscope-reorder $(ARGS)

lint: .venv/has-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The main job, on the oldest version of each dependency that pyproject.toml allows.
test-oldest: .venv-oldest/has-oldest
	$(TESTING) .venv-oldest/bin/pytest --numprocesses=auto --dist=loadfile \
		--fail-on-skip -k 'not baseline' $(MAIN_JOB) $(ARGS)

# Needs micromamba.
test-servers: .venv/has-tools .servers/ollama/bin .servers/llama.cpp/bin .servers/sdks
	PYTHONPATH=.servers/sdks PATH="$(CURDIR)/.servers/ollama/bin:$(CURDIR)/.servers/llama.cpp/bin:$$PATH" \
		$(BIN)/pytest -m real_servers --fail-on-skip $(ARGS)

# Needs root on Debian, qemu-system-x86 and mmdebstrap.
test-guest: .venv/has-tools
	$(MODULE) tests.guest.run $(ARGS)

manual: .venv/has-tools
	$(BIN)/pytest --quiet tests/test_docs.py --refresh-snapshots

dashboards: .venv/has-tools
	$(MODULE) soakd.grafana.generator

# Needs npm, Chromium and Prometheus.
pictures: dashboards
	$(MODULE) tests.grafana.render $(ARGS)

bench: bench-footprint

# bench-drills and bench-sharing need micromamba.
bench-%: .venv/has-tools
	$(MODULE) tests.benchmarks.$* $(ARGS)

bench-month: .venv/has-tools
	$(MODULE) tests.month $(ARGS)

bench-sharing: .venv/has-tools .venv-agents/has-agents
	$(MODULE) tests.benchmarks.sharing $(ARGS)

bench-drills.with_agent bench-overflow: .servers/ollama/bin

# Real agents, in a network namespace that has only loopback. Needs micromamba, unshare and ip.
bench-turns bench-openclaw_notes bench-drills.with_agent: .venv/has-tools .agents/has-agents
	PATH="$(CURDIR)/.agents/node/bin:$(CURDIR)/.agents/bin:$$PATH" unshare --map-root-user --net \
		sh -c 'ip link set lo up && $(MODULE) tests.benchmarks.$(@:bench-%=%) $(ARGS)'

bench-own_calls: .venv/has-tools .agents/has-agents .servers/llama.cpp/bin
	$(MODULE) tests.benchmarks.own_calls --fetch
	PATH="$(CURDIR)/.agents/node/bin:$(CURDIR)/.agents/bin:$$PATH" unshare --map-root-user --net \
		sh -c 'ip link set lo up && $(MODULE) tests.benchmarks.own_calls $(ARGS)'

bench-causes: .venv/has-tools .servers/ollama/bin .servers/llama.cpp/bin
	$(MODULE) tests.benchmarks.causes $(ARGS)

bench-calibration: .venv-otava/has-otava
	PYTHONPATH=. .venv-otava/bin/python -P -m tests.benchmarks.calibration $(ARGS)

.venv/bin/pip .venv-oldest/bin/pip .venv-otava/bin/pip .venv-agents/bin/pip:
	$(or $(PYTHON),$(error soakd needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python)) \
		-m venv $(@:/bin/pip=)

.venv/has-soakd: pyproject.toml constraints.txt | .venv/bin/pip
	@echo "Installing soakd and its dependencies into .venv"
	$(BIN)/python $(PIP_INSTALL) --editable .
	@touch $@

.venv/has-tools: pyproject.toml constraints.txt | .venv/bin/pip
	$(BIN)/python $(PIP_INSTALL) --editable '.[dev]'
	@touch $@ .venv/has-soakd

# Each is pinned by itself first: resolved together, one could quietly lift another off its bound.
# Wheels only, so a Python that is newer than a bound gets the oldest version that was built for it.
.venv-oldest/has-oldest: pyproject.toml constraints.txt | .venv-oldest/bin/pip
	.venv-oldest/bin/pip install --quiet --disable-pip-version-check uv==0.13.15
	$(UV_PIP) compile $(IN_OLDEST) --no-deps --resolution lowest-direct pyproject.toml > .venv-oldest/oldest.txt
	grep -E '^(hypothesis|pytest)' constraints.txt >> .venv-oldest/oldest.txt
	$(UV_PIP) install $(IN_OLDEST) --upgrade --requirements .venv-oldest/oldest.txt --editable .
	@touch $@

# Otava, which the calibration compares with, pins other versions of NumPy and SciPy.
.venv-otava/has-otava: pyproject.toml | .venv-otava/bin/pip
	.venv-otava/bin/pip install --quiet apache-otava==0.8.0
	.venv-otava/bin/pip install --quiet --no-deps --editable .
	@touch $@

.venv-agents/has-agents: | .venv-agents/bin/pip
	.venv-agents/bin/pip install --quiet llm llm-ollama ollama openai anthropic 'pydantic-ai-slim[openai]'
	@touch $@

.agents/has-agents:
	$(PYTHON) -m venv .agents
	.agents/bin/pip install --quiet hermes-agent==0.19.0
	micromamba create --yes --quiet --prefix "$(CURDIR)/.agents/node" --channel conda-forge nodejs=26
	PATH="$(CURDIR)/.agents/node/bin:$$PATH" npm install --silent --ignore-scripts --prefix .agents \
		opencode-ai@1.19.5 openclaw@2026.9.6
	ln -sf ../node_modules/opencode-linux-x64/bin/opencode ../node_modules/.bin/openclaw .agents/bin/
	@touch $@

.servers/sdks: | .venv/has-tools
	$(BIN)/python $(PIP_INSTALL) --target $@ anthropic ollama openai

# A prefix each: in a shared one, Ollama's runner loads llama.cpp's libggml and crashes.
.servers/%/bin:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.servers/$*" --channel conda-forge '$*=*=cpu*'
