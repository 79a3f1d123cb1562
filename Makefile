PYTHON ?= python3
BIN := .venv/bin
# A file's tests stay in one process, where they share their servers.
PARALLEL := --dist=loadfile --no-loadscope-reorder
QUICK := $(PARALLEL) --numprocesses=auto --maxprocesses=4 -m 'not slow and not server'

.PHONY: install demo test quick lowest lint generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[confluent,delta,postgres,dev]'
	touch $@ .venv/demo-installed

install: .venv/installed

demo: .venv/demo-installed
	$(BIN)/fairmon demo

# Many tests wait for servers, so four processes suit even two cores.
test: install
	$(BIN)/pytest $(PARALLEL) --numprocesses=4

quick: install
	$(BIN)/pytest $(QUICK)

# The quick tests on the lowest version of each dependency that pyproject.toml allows.
# The stored schema is not compared, since an older pydantic writes it differently.
lowest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet --python .venv/lowest --resolution lowest-direct \
		--extra confluent --extra delta --extra postgres pyproject.toml >.venv/lowest/lowest.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest --constraints .venv/lowest/lowest.txt \
		--editable '.[confluent,delta,postgres,dev]'
	.venv/lowest/bin/pytest $(QUICK) \
		--deselect 'tests/deploy/test_shipped_files.py::test_generated_files_are_up_to_date[schema]'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: install
	$(BIN)/python -m scripts.generate
