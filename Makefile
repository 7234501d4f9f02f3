# Needs only Python 3.15, pip and make. Everything is installed in this folder, at the locked versions.
PYTHON ?= python3
UV = .tools/bin/uv
RUN = $(UV) run --quiet --frozen --compile-bytecode --python $(PYTHON)

.PHONY: demo test lint
demo: $(UV)
	@$(RUN) cpc simulate dunning --out out/world
	@$(RUN) cpc detect out/world --top 3 --out out/found
	@$(RUN) cpc screen dunning --victims 10 --worlds 10 --method scan --method llr-weekly --method smoothed-ratio

# Many tests start cpc as a process, and each would compile its source again where Python writes no bytecode.
# The two workers fill two cores, so more threads would only wait.
test: $(UV)
	$(RUN) --extra spark python -m compileall -q cpc
	OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(RUN) --extra spark pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(UV)
	$(RUN) --extra spark ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

# make report-scan remakes reports/scan.md with benchmarks/scan.py, and so on.
report-%: $(UV)
	$(RUN) --extra spark python -m benchmarks.$*

$(UV):
	@echo "Installing into .tools and .venv. The first run also compiles, so it takes a minute longer."
	@$(PYTHON) -m pip install --quiet --disable-pip-version-check --target .tools uv
