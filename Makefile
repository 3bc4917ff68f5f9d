PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/ctlmeta demo --out demo

test: .venv/.developing
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
