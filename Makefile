PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
MARKS ?= not endurance

.PHONY: demo quick test lint install

demo: install
	$(BIN)/ltr demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m "$(MARKS)" $(ARGS)

quick: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade "pip>=25"
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
