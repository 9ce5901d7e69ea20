# Each target sets up what it needs in .venv. The machine only has to have Python 3.11 or later, and Rust.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS := $(VENV)/floors
DLIB := $(VENV)/dlib
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src -name '*.rs')
FLOORS_SKIPPED := docs files processes real_data search stateful
# PyO3 is built again whenever it sees another interpreter.
export PYO3_PYTHON := $(abspath $(BIN)/python)
# NumPy is a peer. It gets one thread, as we do, and its own choice of kernels.
MEASURE := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS=1 $(BIN)/python

.PHONY: demo test test-floors lint workflow-check wheel-check bench bench-kernels constants paper fuzz soak
.PRECIOUS: $(VENV)/.group-%

demo: $(VENV)/.installed
	$(BIN)/l1query demo

test: $(VENV)/.installed $(VENV)/.group-test
	cargo test --locked
	$(BIN)/pytest

# The lowest versions that pyproject.toml admits, with the extension that is already built. They have wheels for
# Python 3.11 and 3.12. The tests that are left out are slow, and add no use of a dependency.
test-floors: $(VENV)/.installed $(FLOORS)/.ready
	PYTHONPATH=$(abspath python) $(FLOORS)/bin/python -m pytest $(FLOORS_SKIPPED:%=--ignore tests/test_%.py)

lint: $(VENV)/.installed $(VENV)/.group-test $(VENV)/.group-lint
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --all-targets --all-features -- -D warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest l1query._core --mypy-config-file pyproject.toml

workflow-check:
	command -v actionlint || test -x $(VENV)/actionlint/bin/actionlint || \
		micromamba create --quiet --yes --prefix $(abspath $(VENV))/actionlint --channel conda-forge actionlint
	PATH="$$PATH:$(abspath $(VENV))/actionlint/bin" actionlint

# SOURCE may also be sdist or git.
wheel-check: $(VENV)/.pip
	$(BIN)/python .ci/check_install.py $(or $(SOURCE),wheel)

bench: $(VENV)/.installed $(VENV)/.group-bench $(if $(shell command -v micromamba),$(DLIB)/.ready)
	DLIB_PYTHON=$${DLIB_PYTHON:-$(abspath $(DLIB))/bin/python} $(MEASURE) -m benches $(SECTIONS)

bench-kernels:
	cargo bench

constants: $(VENV)/.installed $(VENV)/.group-bench
	$(MEASURE) -m benches.constants.pixels
	$(MEASURE) -m benches.constants.recognizer
	$(MEASURE) -m benches.constants.alignment

paper: $(VENV)/.installed $(VENV)/.group-bench
	$(MEASURE) -m benches.paper

fuzz:
	command -v cargo-fuzz || cargo install --locked cargo-fuzz
	mkdir -p fuzz/corpus/read_index
	cargo fuzz run --sanitizer none read_index fuzz/corpus/read_index tests/data -- -max_total_time=600 -timeout=20

soak: $(VENV)/.installed $(VENV)/.group-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/soak.py $(PROBLEMS)

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1" "maturin>=1.9.4,<2"
	touch $@

$(VENV)/.installed: $(VENV)/.pip $(SOURCES)
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --locked
	touch $@

$(VENV)/.group-%: $(VENV)/.pip pyproject.toml
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

$(FLOORS)/.ready: $(VENV)/.pip pyproject.toml .ci/floors.py
	$(PYTHON) -m venv --clear --without-pip $(FLOORS)
	$(BIN)/python .ci/floors.py > $(FLOORS)/requirements.txt
	$(BIN)/python -m pip --python $(FLOORS) install --quiet -r $(FLOORS)/requirements.txt --group test
	touch $@

# PyPI has no wheel of dlib. Without micromamba, DLIB_PYTHON may name a Python that has it and its models.
$(DLIB)/.ready: $(VENV)/.pip
	micromamba create --quiet --yes --prefix $(abspath $(DLIB)) --channel conda-forge python=3.11 'dlib=*=cpu*' numpy pip
	$(DLIB)/bin/python -m pip install --quiet face-recognition-models
	touch $@
