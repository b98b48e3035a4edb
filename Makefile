TASK ?= sawyer-push
SEED ?= 0
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv

BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install
READY := $(VENV)/installed
READY_FOR_TESTS := $(VENV)/installed-dev

.PHONY: demo train-source collect-data translate evaluate test test-all lint bench

demo: $(READY)
	$(BIN)/ferry run "$(TASK)" --seed $(SEED) $(ARGS)

train-source collect-data translate evaluate: $(READY)
	$(BIN)/ferry $@ "$(TASK)" --seed $(SEED) $(ARGS)

test: CHOSEN := -m "not slow"
test test-all: $(READY_FOR_TESTS)
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(CHOSEN) $(ARGS)

lint: $(READY_FOR_TESTS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY_FOR_TESTS)
	$(INSTALL) --editable ".[bench]"
	$(BIN)/python scripts/bench.py --again $(ARGS)

$(READY): pyproject.toml .python-version
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(READY_FOR_TESTS): $(READY)
	$(INSTALL) --editable ".[dev]"
	touch $@
