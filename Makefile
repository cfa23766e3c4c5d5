# Needs Python 3.14 and Rust 1.100, or later. Everything else is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
# These include every other extra, except the adapters' frameworks, which `make interop` installs.
EXTRAS := --extra geo --extra itk --extra zarr
FUZZ := --manifest-path rust/fuzz/Cargo.toml
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(VIRTUAL_ENV)/bin/python
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)

.PHONY: build demo test lint lowest interop simd fuzz bench docs pictures wheel

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --requirement pyproject.toml $(EXTRAS) --group test --group build
	touch $@

build: .venv/installed
	$(BIN)/maturin develop --release --uv

demo: build
	mkdir -p demo-output
	$(BIN)/python examples/galaxies.py --labels demo-output/galaxies.png
	$(BIN)/matchdown downsample demo-output/galaxies.png demo-output/target.png --factor 8 --overwrite
	$(BIN)/matchdown compare demo-output/galaxies.png --factor 8 --report demo-output/report.html --overwrite

test: build
	cargo test --quiet --package matchdown-core
	$(BIN)/python -m pytest --quiet

lint: build
	cargo fmt --all --check
	cargo fmt $(FUZZ) --check
	cargo clippy --quiet --workspace --all-targets -- --deny warnings
	cargo clippy --quiet $(FUZZ) --no-default-features --target-dir target -- --deny warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest matchdown._core

# The extension needs no second build, as it lies in python/ and works with any NumPy.
LOWEST := target/lowest
lowest: build
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --requirement pyproject.toml \
		$(EXTRAS) --group lowest
	PYTHONPATH=$(CURDIR)/python $(LOWEST)/bin/python -m pytest --quiet tests/api/test_downsample.py tests/api/test_defaults.py \
		tests/chunked/test_exact.py tests/io/test_*.py tests/io/stores/test_pyramids.py tests/cli/test_downsample.py

interop: build
	for file in tests/interop/requirements/*.txt; do \
		case $$file in *.no-deps.txt) flag=--no-deps;; *) flag=;; esac; \
		$(BIN)/uv pip install --quiet $$flag --requirement $$file || exit; \
	done
	$(BIN)/python -m pytest --quiet tests/interop

# Takes away the instruction sets of x86-64 one by one, from the widest.
simd: .venv/installed
	for level in avx512 avx2 sse4_2; do \
		export RUSTFLAGS="$$RUSTFLAGS --cfg disable_dispatch_$$level"; \
		$(BIN)/maturin develop --release --uv --target-dir target/simd && $(BIN)/python -m pytest --quiet || exit; \
	done
	$(MAKE) build

# The core has no unsafe code, so it needs no sanitizer and no nightly compiler.
fuzz:
	cargo install --quiet --locked --root target/tools cargo-fuzz
	target/tools/bin/cargo-fuzz run --fuzz-dir rust/fuzz --sanitizer none reference -- \
		-max_total_time=1200 -max_len=1200 -len_control=0 $(ARGS)

bench: build
	$(BIN)/uv pip install --quiet --group bench
	$(BIN)/python -m pytest benches/suites $(ARGS)

docs: build
	$(BIN)/uv pip install --quiet --group docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

pictures: build
	$(BIN)/python examples/intact.py
	$(BIN)/python examples/method.py
	$(BIN)/python examples/guides.py $(ARGS)

# Zig links against an old glibc, so the wheel runs on other Linux machines. The wheel is built from the sdist.
wheel: .venv/installed
	$(BIN)/uv pip install --quiet --group zig
	$(BIN)/maturin build --release --sdist --zig --compatibility manylinux2014 --out dist
