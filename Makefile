PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
SOURCES := schemas pipeline reports templates data
# Strict mode, because mypy and editors cannot follow the other kind to folders that are mapped under one name.
EDITABLE := --config-settings editable_mode=strict --editable
BENCHMARKS := $(addprefix bench-,conclusion follow_up drift causes coverage decision_parts like_cases remedies kills number_check)
PANGO := libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0

.PHONY: demo test test-slow lint wheel-check bench $(BENCHMARKS) pango clean FORCE

demo: .venv/.mitigate pango
	$(BIN)/equita demo

test: .venv/.dev pango
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto -m "not slow"

test-slow: .venv/.dev pango
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The base install, with no extra, far from the checkout.
wheel-check: .venv/.dev pango
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m build --outdir "$$scratch" . >/dev/null; \
	$(PYTHON) -m venv "$$scratch/venv"; \
	"$$scratch/venv/bin/pip" install --quiet --disable-pip-version-check --constraint constraints.txt "$$scratch"/*.whl; \
	cd "$$scratch"; venv/bin/equita demo; test -s equita-demo/out/reports/2025-Q4/relazione.pdf

bench: .venv/.dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

$(BENCHMARKS): bench-%: .venv/.dev
	$(BIN)/python benchmarks/$*.py $(ARGS)

pango: | $(BIN)/python
	@$(BIN)/python -c 'import ctypes.util as c, sys; sys.exit(not c.find_library("pangoft2-1.0"))' || { \
	  as_root=$$([ "$$(id -u)" = 0 ] || echo "sudo -n"); \
	  command -v apt-get >/dev/null && $$as_root apt-get update -qq && $$as_root apt-get install -y -qq $(PANGO); \
	} || echo "No PDF without Pango. To install it: $$(command -v brew >/dev/null && echo brew install pango \
	  || { command -v dnf >/dev/null && echo sudo dnf install pango; } || echo sudo apt-get install $(PANGO))"

clean:
	rm -rf .venv build equita-demo *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The strict install links files one by one, so it is redone when one is added or removed.
.venv/.sources: FORCE | $(BIN)/python
	@find $(SOURCES) -type f -not -name '*.pyc' | sort >$@.new; cmp -s $@.new $@ && rm $@.new || mv $@.new $@

.venv/.mitigate .venv/.dev .venv/.spark: .venv/.%: pyproject.toml constraints.txt .venv/.sources
	$(PIP) $(EDITABLE) ".[$*]"
	@touch $@
