# Each target first makes .venv, if that is missing or out of date.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := OPENBLAS_NUM_THREADS=1 FACEFUSE_SITE=book/_build/html $(BIN)/pytest -n 2 --dist worksteal

.PHONY: book test thorough lowest seeds network lint lab bench

book: .venv/installed
	$(BIN)/facefuse book --out book/_build/html

# nbmake executes every notebook and draws its explorers' options. The build has filled the cache.
test: book build/pyodide/pyodide-lock.json
	$(PYTEST) --nbmake notebooks
	$(PYTEST) -m "not thorough" facefuse_lib tests --ignore tests/browser
	$(PYTEST) -m "not thorough" tests/browser

thorough: book
	$(PYTEST) -m thorough tests

# The tests that need no browser, with the lowest version of each dependency that we allow.
lowest: .venv-lowest/installed
	OPENBLAS_NUM_THREADS=1 FACEFUSE_CACHE=$(CURDIR)/.venv-lowest/cache .venv-lowest/bin/pytest \
		-n 2 --dist worksteal -m "not thorough" facefuse_lib tests --ignore tests/browser

seeds: .venv/installed
	$(BIN)/pytest -s tests/seeds/*.py

network: .venv/installed
	$(BIN)/python -m pip install --quiet -e ".[network]"
	$(BIN)/pytest tests/network/check_dlib.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: .venv/installed
	$(BIN)/jupyter lab notebooks

bench: .venv/installed
	$(BIN)/python -m pip install --quiet -e ".[bench]"
	# These pin old versions of NumPy, needlessly.
	$(BIN)/python -m pip install --quiet --no-deps bob.measure==6.1.1 pyeer==0.5.6 score-analysis==0.3.12
	$(BIN)/python tests/benchmarks/run.py

# Python for the exercises in the page. If npm is missing, their browser tests skip.
build/pyodide/pyodide-lock.json: facefuse_lib/course/pyodide.py | .venv/installed
	-$(BIN)/python -m facefuse_lib.course.pyodide build/pyodide

.venv-lowest/installed: pyproject.toml facefuse_lib/__init__.py
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct -e ".[test]"
	touch $@

.venv/installed: requirements.txt pyproject.toml facefuse_lib/__init__.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@
