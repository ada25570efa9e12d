PYTHON ?= python3
BIN := .venv/bin

ifeq ($(OS),Windows_NT)
$(error On Windows, Tastegraph runs inside WSL. Install that with `wsl --install`, and run make there)
endif

# Elsewhere the pinned torch has no wheel, which pip would report as a conflict between versions.
define CHECK_PLATFORM
import platform, sys
if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit("Tastegraph needs Python 3.11 to 3.14, not %d.%d. Name one with make PYTHON=python3.12" % sys.version_info[:2])
mac = platform.system() == "Darwin"
system, release = ("macOS", platform.mac_ver()[0]) if mac else platform.libc_ver()
oldest = {"macOS arm64": [14], "glibc x86_64": [2, 28], "glibc aarch64": [2, 28]}.get(system + " " + platform.machine())
if not oldest or [int(part) for part in release.split(".")[:2]] < oldest:
    found = " ".join(filter(None, [system or platform.system(), release, "on", platform.machine()]))
    sys.exit("Tastegraph needs Linux with glibc 2.28 or later on x86-64 or ARM64, or macOS 14 or later on Apple silicon. "
             "This Python is for %s, where its torch has no build. The Docker image is another way to run it." % found)
endef
export CHECK_PLATFORM

.PHONY: demo install test lint

demo: install
	$(BIN)/tastegraph serve --demo

install: .venv/installed.stamp

test: .venv/dev.stamp
	$(BIN)/python -c 'from tastegraph.models.warmup import compile_kernels; compile_kernels()'
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/python:
	@$(PYTHON) -c "$$CHECK_PLATFORM"
	$(PYTHON) -m venv .venv

.venv/installed.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev.stamp: .venv/installed.stamp
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
