# Needs only Python 3.15 and make. uv goes into .tools, and the project with its locked packages into .venv.
PYTHON ?= python3.15
EXTRAS ?=
UV := .tools/bin/uv
SYNC := $(UV) sync --locked --inexact --compile-bytecode $(addprefix --extra ,$(EXTRAS))
SYNC += $(if $(filter encoder,$(EXTRAS)),--group lhotse)

.PHONY: demo test lint check-install setup

demo: $(UV)
	$(SYNC) --no-dev
	.venv/bin/dpngram demo

test: setup
	.venv/bin/pytest --numprocesses 2 --dist loadfile

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict

check-install:
	$(PYTHON) .ci/check_install.py

setup: $(UV)
	$(SYNC)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
