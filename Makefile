# A front for CMake that also does the set-up. docs/contributing/building.md lists the variables.

BUILD ?= build
JOBS ?= $(shell nproc)
TOOLS := $(abspath $(BUILD))/tools
export PATH := $(TOOLS)/bin:$(PATH)

ifeq ($(origin PYTHON),command line)
  override PYTHON := $(shell command -v '$(PYTHON)' || echo '$(PYTHON)')
  TORCH :=
else
  override PYTHON := $(CURDIR)/.venv/bin/python
  TORCH := .venv/installed
endif

PYTEST = env KSWEEP_BUILD='$(abspath $(BUILD))' '$(TOOLS)/bin/python' -m pytest \
  --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal
SIMULATED_GPU_COMMAND := $(BUILD)/tests/simulated-gpu

.PHONY: all configure tests test demo docs bench fuzz lint format offline-deps gpu-check clean

all: configure
	@cmake --build '$(BUILD)' --parallel $(JOBS)
	@cat '$(BUILD)/lib/ksweep/summary.txt'

configure: $(TORCH)
	@cmake/set-up configure '$(BUILD)' '$(PYTHON)' $(CMAKE_FLAGS)

.venv/installed: cmake/requirements-torch.txt
	@cmake/set-up torch
	@touch $@

tests: all
	@cmake/set-up tools '$(BUILD)' '$(PYTHON)'
	@cmake --build '$(BUILD)' --parallel $(JOBS) --target tests

test: tests
	@ctest --test-dir '$(BUILD)' --output-on-failure --parallel $(JOBS)
	@$(PYTEST) --ignore tests/gpu
	@if [ -x '$(SIMULATED_GPU_COMMAND)' ]; then \
	  '$(SIMULATED_GPU_COMMAND)' $(PYTEST) tests/gpu tests/e2e/test_operator.py tests/e2e/test_matrix_exp.py; fi

demo: all
	@rm -rf '$(BUILD)/demo'
	'$(BUILD)/bin/ksweep' run householder-demo -o '$(BUILD)/demo'
	@# A PYTHON of your own may lack matplotlib, which the message then says.
	-'$(BUILD)/bin/ksweep' plot '$(BUILD)/demo' --ratio aten/ksweep -o '$(BUILD)/demo/ratio.png'

docs: all
	@'$(BUILD)/bin/ksweep' --help-markdown >docs/reference/commands.md

bench: all
	@cmake --build '$(BUILD)' --parallel $(JOBS) --target benchmarks
	@cmake/set-up peer '$(BUILD)' '$(PYTHON)'
	@'$(PYTHON)' tests/bench/bench.py '$(BUILD)' $(ONLY)

SECONDS_EACH ?= 600
fuzz: $(TORCH)
	@tests/fuzz/run '$(abspath $(BUILD))' '$(PYTHON)' $(SECONDS_EACH) $(JOBS) $(ONLY)

lint format: configure
	@cmake/set-up tools '$(BUILD)' '$(PYTHON)'
	@.ci/lint $@ '$(BUILD)' $(JOBS)

offline-deps:
	@cmake/set-up offline

# It installs nothing, and takes PYTHON, or else .venv if that is there, or else python3.
gpu-check:
	@exec '$(if $(wildcard $(PYTHON)),$(PYTHON),python3)' tests/gpu_check/gpu_check.py '$(BUILD)' \
	  --minutes='$(MINUTES)' --report='$(REPORT)' --stages='$(STAGES)'

clean:
	rm -rf '$(BUILD)'
