# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
FUZZ ?= --count 5000
BIN = $(VENV)/bin

.PHONY: demo test lint installed oldest golden fuzz bench clean

demo: $(VENV)/.base
	$(BIN)/python examples/fit_plate.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

installed:
	PYTHON=$(PYTHON) .ci/installed

# The tests, with each dependency at the lowest version that pyproject.toml allows.
oldest:
	$(PYTHON) -m venv $(VENV)/oldest
	grep -o '"[a-z]\+>=[0-9.]*' pyproject.toml | tr -d '"' | grep -v setuptools | sed 's/>=/==/' > $(VENV)/oldest/pins.txt
	$(VENV)/oldest/bin/pip install --quiet --disable-pip-version-check -c $(VENV)/oldest/pins.txt --editable '.[dev]'
	$(VENV)/oldest/bin/python -m pytest -q -n auto

golden: $(VENV)/.dev
	ADJOINT_UPDATE_GOLDEN=1 $(BIN)/python -m pytest -q tests/test_golden.py

fuzz: $(VENV)/.dev
	$(BIN)/python tests/fuzz/bulk.py $(FUZZ)

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/compare.py

clean:
	rm -rf $(VENV) build *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
