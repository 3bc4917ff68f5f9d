PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel

demo: .venv/.installed
	$(BIN)/ctlmeta demo --out demo

test: .venv/.developing
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds dist/*.whl, and runs its demo in a clean environment outside the checkout.
wheel:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; rm -rf build dist/ctlmeta-*.whl; \
	$(PYTHON) -m venv $$work/venv; \
	$$work/venv/bin/pip wheel --quiet --no-deps --wheel-dir dist .; \
	$$work/venv/bin/pip install --quiet --no-compile dist/ctlmeta-*.whl; \
	cd $$work; CTLMETA_CACHE=off venv/bin/ctlmeta demo --out . > demo.txt; \
	ls ctl.html zeroshot.html venv/lib/*/site-packages/ctlmeta/py.typed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
