PYTHON ?= python3
JOURNEY ?= *
FAULTS ?= 100000

BIN := .venv/bin
UV := .tools/uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -c requirements.lock
GENERATED := cloudprovider/rpc/generated
PROTOC := $(BIN)/python -m grpc_tools.protoc -I$(GENERATED)=proto proto/*.proto
JOURNEYS := $(wildcard tests/e2e/test_$(JOURNEY).py tests/e2e/$(JOURNEY)/test_*.py)
TESTBED_PYTHON := PYTHONPATH=examples $(BIN)/python

.PHONY: run demo quick test test-long lint node-image e2e bench soak simulate testbed-up testbed-down format proto lock packages tools

run: .venv/.runtime
	$(BIN)/hotnode serve

demo: .venv/.runtime
	@$(BIN)/python -m tests.demo

quick: .venv/.dev
	$(BIN)/pytest --numprocesses auto tests/unit

# More workers than cores, because most of a test's time is spent waiting for servers.
test: tools
	$(BIN)/pytest --numprocesses 4 --dist loadfile

test-long: tools
	$(BIN)/pytest -m long

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@fresh=$$(mktemp -d) && trap 'rm -r $$fresh' EXIT && \
	$(PROTOC) --python_out=$$fresh --pyi_out=$$fresh --grpc_python_out=$$fresh && \
	diff -rq -x __init__.py -x __pycache__ $$fresh/$(GENERATED) $(GENERATED) || \
	{ echo "the generated code is stale: run make proto"; exit 1; }

node-image: tools
	$(TESTBED_PYTHON) -m testbed.image

e2e: node-image
	$(BIN)/pytest $(or $(JOURNEYS),$(error there is no journey $(JOURNEY) in tests/e2e)) -k "$(ONLY)"

bench: tools
	$(TESTBED_PYTHON) -m tests.bench $(BENCH)

soak: tools
	SOAK_FAULTS=$${SOAK_FAULTS:-1000} $(BIN)/pytest tests/soak

simulate: .venv/.dev
	$(BIN)/python -m tests.simulation --faults $(FAULTS) $(if $(SEED),--seed $(SEED)) $(OPTIONS)

testbed-up: tools
	$(TESTBED_PYTHON) -m testbed up $(TESTBED)

testbed-down:
	$(TESTBED_PYTHON) -m testbed down $(TESTBED)

format: .venv/.dev
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format --quiet .

proto: .venv/.dev
	$(PROTOC) --python_out=. --pyi_out=. --grpc_python_out=.

lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-annotate --custom-compile-command "make lock" -o requirements.lock pyproject.toml

packages:
	.ci/install-packages

tools: .venv/.libvirt
	$(TESTBED_PYTHON) -m testbed.tools

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check uv

.venv/.runtime: pyproject.toml requirements.lock | $(UV)
	test -d .venv || $(UV) venv --quiet --python $(PYTHON) .venv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.runtime
	$(INSTALL) --group dev
	touch $@

.venv/.libvirt: .venv/.dev | packages
	$(INSTALL) libvirt-python
	touch $@
