PYTHON ?= python3
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test lint compiled bench models

demo: .venv/demo.done
	.venv/bin/fermwatch demo $(ARGS)

test: lint compiled
	.ci/packages gcc libc6-dev mosquitto chromium libatomic1 systemd openssl poppler-utils mbpoll
	.ci/peers .venv/peers
	.venv/bin/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/test.done
	.ci/packages shellcheck
	shellcheck -x -P SCRIPTDIR .ci/* deploy/*.sh deploy/mosquitto/fermwatch-broker tests/deploy/trials/*.sh tests/deploy/trials/install/*.sh
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# As pip does for an installed copy. Tests start hundreds of processes, and each would compile anew.
compiled: .venv/test.done
	.venv/bin/python -m compileall -q device firmware_host export

bench: compiled
	.venv/bin/pip install --quiet --editable '.[bench]'
	.ci/packages gcc libc6-dev mosquitto mosquitto-clients chromium libatomic1 time
	OPENBLAS_NUM_THREADS=1 PYTHONPATH=tests .venv/bin/python -m benchmarks $(ARGS)

models: .venv/test.done
	.venv/bin/python -m fermwatch_export.shipped

.venv/bin/pip:
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/packages python3-venv
	$(PYTHON) -m venv .venv

.venv/demo.done: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --editable '.[dashboard]'
	touch $@

# torch's download can be several GB, more than a /tmp in memory holds.
.venv/test.done: pyproject.toml | .venv/bin/pip
	TMPDIR=$(CURDIR)/.venv .venv/bin/pip install --quiet --editable '.[test]'
	touch $@
