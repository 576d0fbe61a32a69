PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/.examples
	$(BIN)/python examples/waveform_inversion.py $(ARGS)

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra of pyproject.toml.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
