PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint generate

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[confluent,postgres,dev]'
	touch $@

demo: install
	$(BIN)/fairmon demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: install
	$(BIN)/python -m scripts.generate
