PYTHON ?= python3
DATA ?= ../shared/libri8k/data
export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.tools/kaldi/bin

.PHONY: install demo test lint docs lock bench bench-quick bench-scale

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable '.[shorten]'
	.venv/bin/python -m compileall -q dellk
	touch $@

.venv/dev-installed: .venv/installed
	.venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock --editable '.[dev,onnx]'
	touch $@

.tools/kaldi:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --channel conda-forge 'kaldi=5.5.1172=cpu*'

demo: .venv/installed
	recipes/demo/run.sh exp/demo

test: .venv/dev-installed
	.venv/bin/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

lint: .venv/dev-installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/shellcheck --external-sources --source-path=recipes --source-path=recipes/paper .ci/run $(wildcard .ci/*.sh benchmarks/*.sh tests/*.sh recipes/*.sh recipes/*/*.sh)

docs: .venv/installed
	.venv/bin/python docs/make_commands.py >docs/commands.md

lock: .venv/dev-installed
	.venv/bin/uv pip compile --quiet --universal --python-version=3.14 --all-extras --no-header --no-annotate pyproject.toml >requirements.lock

bench: .venv/dev-installed .tools/kaldi
	.venv/bin/python benchmarks/compare.py "$(DATA)" exp/bench
	.venv/bin/python benchmarks/baselines_plda.py exp/bench
	.venv/bin/python benchmarks/sweep.py exp/bench

bench-quick: .venv/dev-installed .tools/kaldi
	benchmarks/quick.sh

bench-scale: .venv/installed
	.venv/bin/python benchmarks/scale.py exp/scale
