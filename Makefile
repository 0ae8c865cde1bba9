PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cli etl features model

.PHONY: setup demo lint test test-slow

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	rm -rf demo
	$(BIN)/mgmi sample demo/raw
	$(BIN)/mgmi etl cosmetics demo/raw demo/out
	$(BIN)/mgmi sql demo/out "select split, count(*) from sessions group by 1"
	$(BIN)/mgmi fit demo/out
	$(BIN)/mgmi recommend demo/out 5773203 5773353

# The root folders install as mgmi.*, so the checkers read them through links of that shape.
lint: setup
	mkdir -p build/typecheck/mgmi
	for package in $(PACKAGES); do ln -sfn ../../../$$package build/typecheck/mgmi/$$package; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(PACKAGES:%=-p mgmi.%)
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m "not spark and not install"

test-slow: setup
	$(BIN)/pytest -m "spark or install"
