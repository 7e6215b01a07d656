PYTHON ?= python3
BIN := .venv/bin
UV := .tools/uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraint requirements.lock

.PHONY: run lock

run: .venv/.runtime
	$(BIN)/hotnode serve

lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock pyproject.toml

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv/.runtime: pyproject.toml requirements.lock | $(UV)
	test -d .venv || $(UV) venv --quiet --python $(PYTHON) .venv
	$(INSTALL) --editable .
	touch $@
