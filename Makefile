PYTHON ?= python3
BIN := .venv/bin
DATA_DIR ?= $(or $(BERTH_DATA_DIR),$(shell $(BIN)/python -c 'from app.client.kubeconfig import default_data_dir as d; print(d())'))

.PHONY: run test check

# The example fleet is loaded on the first start only, so that later changes to it stay.
run: .venv/ready
	@test -e "$(DATA_DIR)/kubeconfig" || export BERTH_APPLY=examples/fleet.yaml; \
	exec $(BIN)/berth serve --data-dir "$(DATA_DIR)"

test: .venv/ready
	$(BIN)/pytest -q -n auto --dist loadfile

check: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
