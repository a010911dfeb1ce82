PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: site test lint bench reproduce parameters lock

site: $(READY)
	$(BIN)/probebook build $(if $(QUICK_RUNS),--quick-runs "$(QUICK_RUNS)")

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(BENCH)

parameters: $(READY)
	$(BIN)/python -m probebook_book.site.parameters > book/guide/parameters.md

reproduce: parameters
	$(BIN)/probebook reproduce $(if $(STATISTICS_ONLY),--statistics-only) \
		$(if $(ACCEPT_EDITS),--accept-edits) $(RUN)

lock: $(READY)
	$(BIN)/pip install --quiet uv
	echo 'torch==2.13.0' | $(BIN)/uv pip compile pyproject.toml --constraint - --extra dev \
		--universal --python-version 3.11 --fork-strategy fewest \
		--no-header --no-annotate --quiet -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "probebook needs Python 3.11 or newer: make PYTHON=/path/to/python")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@
