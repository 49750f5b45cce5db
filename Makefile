# Each target sets up all that it needs, in .venv. Choose another Python with `make PYTHON=...`.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
READY := .venv/ready
# The tests' workers share any GPU, so none may take all its memory.
PYTEST := XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m pytest -q -n auto

.PHONY: demo test test-slow lint docs benchmark everything

demo: $(READY)
	$(BIN)/vfa run demo --out runs/demo
	$(BIN)/vfa report runs/demo

test: $(READY)
	$(PYTEST) -m "not slow"

test-slow: $(READY)
	$(PYTEST) -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --doctree-dir build/doctrees docs build/docs

BENCHMARKS := speed own_agents overheads memory learning scaling matrix

benchmark: benchmark-speed

benchmark-%: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt rejax==0.1.3
	$(BIN)/python benchmarks/$*.py

# The tests and every benchmark, on the device that JAX finds. One that fails stops no other.
everything:
	$(MAKE) --keep-going --jobs=1 test test-slow $(BENCHMARKS:%=benchmark-%)

$(READY): pyproject.toml constraints.txt $(BIN)/python$(VERSION)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Where the machine lacks the pinned Python, uv gets it. uv itself is installed from outside the
# clone, since in here pyenv's python3 stands for the missing version.
$(BIN)/python$(VERSION):
	if $(PYTHON) -c "" 2>/dev/null; then \
	    $(PYTHON) -m venv --clear .venv; \
	else \
	    (cd / && python3 -m venv "$(CURDIR)/.uv") && .uv/bin/python -m pip install --quiet uv && \
	    .uv/bin/uv venv --clear --seed --python $(VERSION) .venv; \
	fi
