# Each target does its own set-up, and says what it installs. PYTHON=/path/to/python chooses the interpreter.
BIN := .venv/bin

.PHONY: demo test lint bench soak soak-kills soak-fleet soak-seaweedfs constraints
.NOTPARALLEL:

demo:
	@sh scripts/install-system.sh run
	@sh scripts/make-venv.sh .
	$(BIN)/python examples/fix_a_bug.py

# JOBS=1 runs one test at a time.
test: lint
	@sh scripts/install-system.sh test
	@sh scripts/install-e2b-js.sh
	@$(BIN)/python -m compileall -q src  # or with PYTHONDONTWRITEBYTECODE, each of thousands of processes compiles it
	$(BIN)/pytest -n $(or $(JOBS),3) --dist loadfile

lint:
	@sh scripts/make-venv.sh '.[all]'
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# ONLY="isolate importing" runs those topics alone. WRITE=1 puts the figures into docs/benchmarks.md.
bench:
	@sh scripts/install-system.sh test
	@sh scripts/make-venv.sh '.[all]'
	$(BIN)/python -m benchmarks $(if $(WRITE),--write) $(ONLY)

# KILLS=100 FAULTS=10 is quicker, and SEED=1 takes another course. WEED=/path/to/weed is a SeaweedFS of your own.
soak: soak-kills soak-fleet soak-seaweedfs

soak-kills:
	@sh scripts/install-system.sh run
	@sh scripts/make-venv.sh .
	PYTHONPATH=tests $(BIN)/python -m crashes.soak $(or $(KILLS),1000) $(or $(SEED),0)

soak-fleet:
	@sh scripts/install-system.sh cluster
	@sh scripts/make-venv.sh '.[all]'
	PYTHONPATH=tests $(BIN)/python -m cluster.soak $(or $(FAULTS),100) $(or $(SEED),0)

# One fault of each kind.
soak-seaweedfs:
	@sh scripts/install-system.sh cluster
	@sh scripts/make-venv.sh '.[all]'
	weed=$$(sh scripts/find-seaweedfs.sh) && PYTHONPATH=tests $(BIN)/python -m cluster.soak 10 $(or $(SEED),0) "$$weed"

# Run this after changing the dependencies in pyproject.toml.
constraints:
	@sh scripts/pin-versions.sh
