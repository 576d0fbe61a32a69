PYTHON ?= python3
BIN := .venv/bin

BENCHMARKS := gradients values lanes bounds_checks checkpointing small_vectors stack_depth \
	calls compile_time scaling

.PHONY: demo test test-all fuzz bench docs

demo: .venv/.examples
	$(BIN)/python examples/waveform_inversion.py $(ARGS)

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

# What `test` leaves out: PyTorch, JAX, Dask and IPython.
test-all: test .venv/.test-all
	$(BIN)/pytest -q -n auto tests/interop

# ARGS=--help lists the options.
fuzz: .venv/.test
	PYTHONPATH=tests $(BIN)/python -m fuzzing $(ARGS)

bench: .venv/.bench
	set -e; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python benchmarks/$$name.py; done

docs: .venv/.docs
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
