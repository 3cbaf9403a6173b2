# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
FUZZ ?= --count 5000
PEERS ?= jax $(if $(shell command -v clang-15),enzyme)
PLATFORMS = 3.12 3.13 3.14 3.14t oldest oldest-torch windows aarch64
BIN = $(VENV)/bin
INSTALL = install --quiet --disable-pip-version-check --no-compile
PYTEST = -m pytest -q -n auto --dist worksteal

# Many tests start a Python, which would otherwise compile NumPy and SciPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint installed platforms $(PLATFORMS:%=platform-%) beside-numba golden fuzz suites bench clean

demo: $(VENV)/.base
	$(BIN)/python examples/fit_plate.py

# There is a process for each core already, so BLAS needs no threads.
test: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python $(PYTEST) -m 'not slow'

test-slow: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python $(PYTEST) -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

installed:
	PYTHON=$(PYTHON) .ci/installed

# A sample of the tests on other Pythons, systems and versions. The script says what each needs.
platforms: $(PLATFORMS:%=platform-%) beside-numba

$(PLATFORMS:%=platform-%): platform-%:
	PYTHON=$(PYTHON) VENV=$(VENV) .ci/platforms $*

beside-numba:
	PYTHON=$(PYTHON) .ci/beside-numba

golden: $(VENV)/.dev
	ADJOINT_UPDATE_GOLDEN=1 $(BIN)/python -m pytest -q tests/test_golden.py tests/passes/test_before_after.py

fuzz: $(VENV)/.dev
	$(BIN)/python tests/fuzz/bulk.py $(FUZZ)

# Other projects' tests, each run as generic code.
suites: $(VENV)/.dev
	$(BIN)/pip $(INSTALL) mpmath networkx toolz
	$(BIN)/python tests/generic/published_suites.py

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/compare.py --peers $(PEERS)
	$(BIN)/python benchmarks/compare.py --file benchmarks/more_workloads.py
	$(BIN)/python benchmarks/compare.py --file benchmarks/array_workloads.py --numpy-primal --peers jax

clean:
	rm -rf $(VENV) build *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable '.[$*]'
	touch $@
