# Every target builds the environment it needs, from Python 3.11 or later alone.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= .venv-oldest
PARALLEL := -q -n auto --maxprocesses 4 --dist worksteal
BASE_TESTS := $(PARALLEL) -m "not extras and not exhaustive"

.PHONY: demo test test-rest test-oldest test-extras lint docs clean

demo: $(VENV)/.with-base  ## Compare the methods on data bundled with scikit-learn.
	$(BIN)/kcml compare

test: $(VENV)/.with-test
	$(BIN)/pytest $(BASE_TESTS)

test-rest: $(VENV)/.with-test  ## The cases of each cross-product that `make test` leaves out.
	$(BIN)/pytest $(PARALLEL) -m "exhaustive and not extras"

test-oldest: $(OLDEST)/.with-floors  ## On the oldest versions that pyproject.toml allows.
	$(OLDEST)/bin/pytest $(BASE_TESTS)

test-extras: $(VENV)/.with-test $(VENV)/.with-extras  ## The extras; it downloads a small model.
	$(BIN)/pytest -q -m extras

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.with-docs  ## Run every example and build the site in docs/_build/html.
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

clean:
	rm -rf $(VENV) $(OLDEST) docs/_build docs/tutorials docs/gallery docs/generated

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.with-extras: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q torch==2.13.0 \
		-e ".[approximate,cluster,gpu,onnx,sentence-transformers,test-extras]"
	touch $@

$(OLDEST)/.with-floors: pyproject.toml .ci/floors.py
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python .ci/floors.py > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install -q -c $(OLDEST)/floors.txt -e ".[test]"
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
