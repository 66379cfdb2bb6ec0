PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test benchmark docs

demo: .venv/installed
	$(BIN)/hmmkit regimes --demo

test: .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto

benchmark: .venv/installed-benchmarks
	$(BIN)/python -m benchmarks.speed

docs: .venv/installed-docs
	$(BIN)/python docs/build_reference.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
