PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint verify wheel

demo: .venv/.installed
	$(BIN)/niki-ablate run ablations/a1-reviewer-only

test: .venv/.installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: .venv/.installed
	$(BIN)/niki-ablate verify manifests README.md

wheel: .venv/.installed-dev
	rm -rf dist
	$(BIN)/python -m build --wheel

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev,llm,cluster]'
	touch $@ .venv/.installed
