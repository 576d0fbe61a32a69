PYTHON ?= python3
BIN := .venv/bin
# Many tests start a Python, and without its bytecode each would parse the whole compiler again.
unexport PYTHONDONTWRITEBYTECODE

BENCHMARKS := gradients values lanes bounds_checks checkpointing small_vectors stack_depth \
	calls compile_time scaling containers fourier solvers tiers profile_accuracy

.PHONY: demo test test-all test-newest test-oldest test-arm test-windows test-gpu fuzz bench bench-gpu docs

demo: .venv/.examples
	$(BIN)/python examples/waveform_inversion.py $(ARGS)

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

# Every test again, with its heavy repeats and fully optimised; then PyTorch, JAX, Dask and IPython.
test-all: test .venv/.test-all
	$(BIN)/pytest -q -n auto --full
	$(BIN)/pytest -q -n auto --full tests/interop
	.ci/elsewhere newest

test-newest test-oldest test-arm test-windows: test-%: | $(BIN)/python
	.ci/elsewhere $*

# The tests that `test` runs on the simulator, on a real GPU.
test-gpu: .venv/.test .venv/.cuda-libraries
	$(BIN)/pytest -q tests/gpu --full --device=cuda

# ARGS=--help lists the options.
fuzz: .venv/.test
	PYTHONPATH=tests $(BIN)/python -m fuzzing $(ARGS)

bench: .venv/.bench
	set -e; for name in $(BENCHMARKS); do echo "== $$name"; $(BIN)/python benchmarks/$$name.py; done

bench-gpu: .venv/.bench-gpu
	$(BIN)/python benchmarks/gradients.py --device=cuda --size=gpu

docs: .venv/.docs
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
