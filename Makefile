# pycolmap has no build for a later Python.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test install

demo: install
	$(BIN)/bench run --method treegs --dataset synthetic

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

install: .venv/installed

.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
