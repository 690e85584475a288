PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/pip

.PHONY: install packages demo quick test lint gpu-check

install: packages .venv/compiled

packages: .venv/installed .venv/transformers-4

.venv/installed: pyproject.toml constraints.txt
	test -e $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALLER) install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

# pip would compile on one core, and the libraries' own tests too. A few files are for a later Python.
.venv/compiled: .venv/installed
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' .venv/lib || true
	touch $@

# The tests put this before the rest on the path, to load what is published as most of its users will.
.venv/transformers-4: tests/publishing/transformers-4.txt | .venv/installed
	rm -rf $@
	$(INSTALLER) install --quiet --no-compile --no-deps --target $@ --requirement $<

demo: .venv/compiled
	$(BIN)/tuitbert run demo
	echo 'Qué buen día hace hoy 😍' | $(BIN)/tuitbert predict demo-sentiment

quick: packages
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m quick

# Three workers for two cores, because the Slurm tests mostly wait. A file stays on one, so its fixtures are built once.
test: packages
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# On a machine without a network, name the installation that it has: make gpu-check BIN=/path/to/bin
# TOKENS may be the folder of an encode artifact for the benchmark, and CHECKS some names as `doctor` takes them.
gpu-check:
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU")'
	HF_HUB_OFFLINE=1 $(BIN)/python benchmarks/gpu_check.py $(CHECKS) $(if $(TOKENS),--tokens $(TOKENS))

lint: packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
