PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check --prefer-binary
SHARED ?= ../shared
PACKAGES := cli viewers exports training stream trackers engines scene

.PHONY: demo test lint wheel bench accuracy

demo: .venv/has-base
	$(BIN)/livemesh demo --out out/demo --overwrite

test: .venv/has-test
	LIVEMESH_SHARED=$(SHARED) $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The folders are a package only under the name `livemesh`, which a link gives them.
lint: .venv/has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	links=$$(mktemp -d) && trap 'rm -r $$links' EXIT && ln -s "$(CURDIR)" $$links/livemesh && cd $$links && \
	"$(CURDIR)/$(BIN)/mypy" --config-file livemesh/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
	-m livemesh.run $(PACKAGES:%=-p livemesh.%)

wheel: .venv/has-lint
	rm -rf dist
	$(BIN)/python -m build --quiet

bench: .venv/has-base .venv/peer/ready
	$(BIN)/python benchmarks/speed.py --every-job --peer .venv/peer/bin/python $(or $(VIDEOS),$(SHARED)/clips/lab_squat/video.mp4)

accuracy: .venv/has-test .venv/peer/ready
	$(BIN)/python benchmarks/accuracy.py $(SHARED) --out out/accuracy --peer .venv/peer/bin/python

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) --editable .
	@touch $@

# One fixed release of torch, so that a CPU build is taken wherever pip has been told of one.
# torchvision does not import beside that build, and would break transformers, so it is kept apart for one test.
.venv/has-all: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) --no-compile torch==2.13.0 transformers \
		--editable ".[test,lint,train,camerahmr,gpu-build,cluster,desktop]"
	$(BIN)/python $(PIP) --no-compile --no-deps --upgrade --target .venv/detector timm torchvision==0.28.0
	@touch $@ .venv/has-base .venv/has-test .venv/has-lint

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) --editable ".[$*]"
	@touch $@

# MediaPipe 0.10.21 needs an older numpy, and Python 3.12 at most, so it has an environment of its own.
.venv/peer/ready: | $(BIN)/python
	$(PYTHON) -m venv .venv/peer
	.venv/peer/bin/python $(PIP) --no-compile mediapipe==0.10.21
	@touch $@

.venv/node/ready:
	npm install --prefix .venv/node --no-package-lock --no-audit --no-fund gltf-validator@2.0.0-dev.3.10
	@touch $@
