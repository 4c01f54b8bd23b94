PYTHON ?= python3
BIN := .venv/bin

# The tests start many processes, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest lint docs

demo: .venv/has-package
	$(BIN)/python -m sklearn_mathprog

test: .venv/has-tools
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

# Each floor of pyproject.toml's dependencies becomes a pin.
test-oldest:
	$(PYTHON) -m venv .venv/oldest
	.venv/oldest/bin/python -m pip install -q ".[test]" \
		$$(sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml)
	.venv/oldest/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/has-tools
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/has-tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[dev]"
	touch $@ .venv/has-package
