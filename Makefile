PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo docs lint test test-slow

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

docs: setup
	rm -rf build/reference
	$(BIN)/pdoc --docformat google --output-directory build/reference mgmi '!mgmi\.' \
		mgmi.etl.settings mgmi.features.store.manifest mgmi.model.runs.record \
		mgmi.model.experiments.comparison
	@echo "Open build/reference/index.html"

# The root folders install as mgmi.*, so checkers and editors read them through .links/.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p mgmi
	PYTHONPATH=.links $(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m "not spark and not slow"

test-slow: setup
	$(BIN)/pytest -m "spark or slow" --timeout 900 -o faulthandler_timeout=930
