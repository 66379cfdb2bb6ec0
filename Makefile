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
	rm -rf build/site docs/api docs/gallery
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html
	@echo Open build/site/index.html

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
