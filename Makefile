PYTHON ?= python3
VENV ?= .venv
# Which torch to install; the README says how to choose for your GPU.
TORCH ?= torch torchvision
TORCH_INDEX ?=
# Tests that run at once. They wait for their processes much of the time, so more than the cores.
WORKERS ?= 3
# The most that test-gpu may take.
MINUTES ?= 8

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PYTEST := $(BIN)/pytest --durations=15

.PHONY: install install-bench demo test test-slow test-gpu lint bench

# A torch build named on the command line replaces the one that is there.
install:
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(BIN)/pip uninstall --quiet --yes torch torchvision)
	$(BIN)/pip install --quiet $(TORCH) $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(MAKE) install

demo: $(INSTALLED)
	$(BIN)/sweeper run action_recognition --budget 3m

test: $(INSTALLED)
	$(PYTEST) -n $(WORKERS) -m 'not slow and not gpu'

test-slow: $(INSTALLED)
	$(PYTEST) -n $(WORKERS) -m 'slow and not alone'
	$(PYTEST) -m alone

# Writes results/gpu-tests.json as it goes.
test-gpu: $(INSTALLED)
	SWEEPER_TEST_GPU=1 SWEEPER_TEST_GPU_MINUTES=$(MINUTES) $(BIN)/pytest -v --continue-on-collection-errors tests/gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Without Syne Tune's own dependencies, whose NCCL would overwrite torch's. torchcodec needs FFmpeg.
install-bench: $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps syne-tune==0.16.0 dill greenlet decord torchcodec

# `search` and `live` need SWEEPER_TEST_DATA. All of it takes about four hours on two cores.
bench: install-bench
	$(BIN)/python -m benchmarks.decisions
	$(BIN)/python -m benchmarks.promises
	$(BIN)/python -m benchmarks.faults
	$(BIN)/python -m benchmarks.ram_edge
	$(BIN)/python -m benchmarks.loader
	$(BIN)/python -m benchmarks.frame_loader
	$(BIN)/python -m benchmarks.bottlenecks
	$(BIN)/python -m benchmarks.slow_line
	$(BIN)/python -m benchmarks.hook
	$(BIN)/python -m benchmarks.indexing
	$(BIN)/python -m benchmarks.video_index
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.search.again
	$(BIN)/python -m benchmarks.long_clips
	$(BIN)/python -m benchmarks.headline
	$(BIN)/python -m benchmarks.frames
	$(BIN)/python -m benchmarks.video_models $(SWEEPER_TEST_DATA)/action/ucf101_workout5
	$(BIN)/python -m benchmarks.live --data $(SWEEPER_TEST_DATA)/action/weizmann
	$(BIN)/python -m benchmarks.lossy $(SWEEPER_TEST_DATA)/action/*/clips.csv
	$(BIN)/python -m benchmarks.slots
	$(BIN)/python -m benchmarks.rank_ram
	$(BIN)/python -m benchmarks.loader_ram
	$(BIN)/python -m benchmarks.gpu
