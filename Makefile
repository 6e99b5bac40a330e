PYTHON ?= python3
BIN := .venv/bin
SEVERAL := tests/gpu/test_several_devices.py
ARGS ?= +experiment=ring gpus=8

.PHONY: run compiled lint test-quick test test-long test-gpu test-gpu-quick bench fuzz docs

run: .venv/installed
	$(BIN)/python -m runner $(ARGS)

# The tests start hundreds of processes. With PYTHONDONTWRITEBYTECODE, each would compile its own.
compiled: .venv/installed
	$(BIN)/python -m compileall -q runner

# The linters use one core, so they run beside the tests.
test: compiled
	$(MAKE) --no-print-directory -j2 lint test-quick

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-quick: compiled
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m 'not long'

# These tests spend much time waiting for other processes, so three of them fill two cores.
test-long: compiled
	$(BIN)/python -m pytest -q -n 3 --dist worksteal -m long -rs

# A GPU holds only some dozens of contexts, and each virtual device is one.
test-gpu: .venv/installed
	$(BIN)/python -m pytest -q -n 6 --dist worksteal -m gpu -rs --ignore $(SEVERAL)
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -rs $(SEVERAL)

test-gpu-quick: .venv/installed
	$(BIN)/python -m pytest -q -n 6 --dist worksteal -m 'quick and not long' -rs

bench: .venv/installed
	$(BIN)/python -m benchmarks $(SECTIONS)

fuzz: .venv/installed
	$(BIN)/python -m pytest -q -n 2 --hypothesis-profile=fuzz -m hypothesis

docs: .venv/installed
	$(BIN)/python docs/generate.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
