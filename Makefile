PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo sandbox test test-1.32 test-real-node lint docs bench clean

demo: .venv/installed
	$(BIN)/muster demo

sandbox: .venv/installed
	$(BIN)/muster sandbox

test: lint
	$(BIN)/pytest -q -n 3 --dist worksteal

# The main end-to-end tests on the oldest supported Kubernetes.
test-1.32: .venv/installed
	MUSTER_SANDBOX_VERSION=1.32 $(BIN)/pytest -q -n 3 --dist worksteal -m "end_to_end and not needs_1_34"

# Beside a real kubelet, in a virtual machine. docs/development.md says what to install first.
test-real-node: .venv/installed
	$(BIN)/pytest -v --timeout=1800 tests/real_node

bench: .venv/installed
	$(BIN)/python -m benchmarks

# The manual as a site, in build/site. A broken link fails it.
docs: .venv/installed
	$(BIN)/mkdocs build -f docs/site/mkdocs.yml

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q scheduler plugins
	touch $@

clean:
	rm -rf .venv .*_cache build dist
