PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# The tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-cluster lint format docs

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/mscgl demo

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile

# Needs root, and Debian's openssh-server, rsync and iproute2, and rclone 1.65 or later.
test-cluster: $(READY)
	$(BIN)/python -m pytest -m cluster tests/cluster

docs: $(READY)
	$(BIN)/mkdocs build

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
