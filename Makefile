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

# One of them alone is `make bench-loader`. Their options are those that docs/benchmarks.md gives.
BENCHMARKS := decisions promises faults ram_edge loader frame_loader bottlenecks slow_line hook \
	indexing video_index search search.again long_clips headline frames video_models live lossy \
	slots rank_ram loader_ram gpu
ACTION := $(SWEEPER_TEST_DATA)/action
bench-search.again: OPTIONS := --seeds 5
bench-slots: OPTIONS := --seeds 1
bench-video_models: OPTIONS := $(ACTION)/ucf101_workout5
bench-live: OPTIONS := --data $(ACTION)/weizmann --budget 3m
bench-lossy: OPTIONS := $(ACTION)/*/clips.csv

# A benchmark that misses its target fails, and the others must still run, one at a time.
bench: install-bench
	$(MAKE) --keep-going --jobs 1 $(addprefix bench-,$(BENCHMARKS))

bench-%: $(INSTALLED)
	$(BIN)/python -m benchmarks.$* $(OPTIONS)
