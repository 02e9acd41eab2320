# Each target first installs what it needs; the Python packages go into .venv.

PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: example test test-vllm test-clients lint install llvm

example: install
	$(VENV)/bin/rocjitsu-run python examples/infer.py

test: install llvm
	containers/run true
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal --durations 10

# Too long for CI. docs/vllm.md describes its parts.
test-vllm:
	containers/run --with vllm pytest tests/vllm_plugin/check_*.py

# CuPy, JAX, IREE, OpenCL, the C++ kernels of PyTorch and vLLM, and the Containerfile: see docs/clients.md.
test-clients: install
	THOROUGH=1 $(VENV)/bin/pytest tests/clients --durations 0

lint: install
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --editable '.[dev,torch]'
	$(VENV)/bin/python -m compileall -q emulator plugins
	touch $@

# The tests assemble and compile their kernels with LLVM 22, and hold the decoder to it.
LLVM_TOOLS := clang-22 clang-offload-bundler-22 ld.lld-22 llvm-mc-22
LLVM_PACKAGES := clang-22 clang-tools-22 lld-22 llvm-22
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

llvm:
ifneq ($(shell for tool in $(LLVM_TOOLS); do command -v $$tool >/dev/null || echo $$tool; done),)
	$(AS_ROOT) apt-get update
	$(AS_ROOT) apt-get install --yes --no-install-recommends $(LLVM_PACKAGES)
endif
