PYTHON ?= python3
BIN := .venv/bin
# A file's tests stay in one process, where they share their servers.
PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile

.PHONY: install demo test quick lint generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[confluent,postgres,dev]'
	touch $@ .venv/demo-installed

install: .venv/installed

demo: .venv/demo-installed
	$(BIN)/fairmon demo

test: install
	$(PYTEST)

quick: install
	$(PYTEST) -m 'not slow and not server'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: install
	$(BIN)/python -m scripts.generate
