PYTHON ?= python3
BIN := .venv/bin

.PHONY: help demo run test e2e e2e-node lint check schema loadtest bench bench-openb bench-simulate bench-paper bench-startup

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-14s %s\n", $$1, $$2}' Makefile

demo: .venv/runtime ## Call each verb on the sample cluster, and exit
	@$(BIN)/reprieve demo

run: .venv/runtime ## Serve the sample cluster on 127.0.0.1:8888
	$(BIN)/reprieve serve --sample

test: .venv/dev ## Run the tests that need no control plane, with the kernels checking their bounds
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q --durations 20 -n 2 --dist loadfile --ignore tests/e2e --ignore tests/node

# GOGC makes the control plane collect its garbage less often, which leaves more CPU time for the tests.
e2e: .venv/dev ## Test against real etcd, kube-apiserver and kube-scheduler. K8S=1.30.3 picks a version; options go in ARGS
	GOGC=400 $(BIN)/pytest -q --durations 40 -n 4 --dist loadscope tests/e2e $(ARGS)

e2e-node: .venv/dev ## Build the image, and install the chart under a real kubelet in an emulated machine. Needs root
	$(BIN)/python -m tests.node.disk
	unshare --net $(BIN)/pytest -v -x --timeout 2400 tests/node $(ARGS)

lint: .venv/dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

check: lint test e2e ## All three

schema: .venv/runtime ## Write deploy/policy.schema.json from the policy's model
	$(BIN)/python -m extender.policy.json_schema > deploy/policy.schema.json

loadtest: .venv/dev ## Run locust on a generated cluster, and leave reports/loadtest.html. Options go in ARGS
	$(BIN)/python -m loadtests.run $(ARGS)

bench: .venv/dev ## Measure speed and memory beside their baselines, into reports/. Options go in ARGS
	$(BIN)/python -m loadtests.bench $(ARGS)

bench-openb: .venv/dev ## Compare evictions with stock's: make bench-openb NODES=nodes.csv PODS=pods.csv
	$(BIN)/python -m loadtests.openb "$(NODES)" "$(PODS)"

bench-simulate: .venv/dev ## Compare the simulator with the real scheduler: NODES and PODS as for bench-openb
	$(BIN)/python -m loadtests.fidelity "$(NODES)" "$(PODS)" $(ARGS)

bench-paper: .venv/dev ## Reproduce a published table of GPU allocation: make bench-paper TRACES=folder
	$(BIN)/python -m loadtests.paper "$(TRACES)" $(ARGS)

bench-startup: .venv/dev ## Time from start to ready
	$(BIN)/python -m loadtests.bench startup

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[tools]'
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/runtime
