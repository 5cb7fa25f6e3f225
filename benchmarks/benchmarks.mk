# Finished measurements are kept under build/benchmarks; `make clean` starts afresh.
# DATA is the directory of public tables, and OPTIONS goes to the script, as in OPTIONS=--help.
.PHONY: benchmark benchmark-published benchmark-calibration benchmark-transfer benchmark-speed benchmark-scale
.PHONY: benchmark-sites
BENCHMARK_TOOLS := $(VENV)/.benchmark-tools
DATA_OPTION = --data $(or $(DATA),$(error Name the directory of public tables with DATA=))

$(BENCHMARK_TOOLS): $(RUNNABLE)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[bench]'
	touch $@

benchmark: $(BENCHMARK_TOOLS)
	$(BIN)/python -m benchmarks.sizes $(DATA_OPTION) $(OPTIONS)

benchmark-published: $(RUNNABLE)
	$(BIN)/python -m benchmarks.published_sizes $(DATA_OPTION) $(OPTIONS)

benchmark-calibration: $(RUNNABLE)
	$(BIN)/python -m benchmarks.calibration $(OPTIONS)

benchmark-transfer: $(BENCHMARK_TOOLS)
	$(BIN)/python -m benchmarks.transfer $(DATA_OPTION) $(OPTIONS)

benchmark-sites: $(RUNNABLE)
	$(BIN)/python -m benchmarks.sites $(DATA_OPTION) $(OPTIONS)

# ROWS chooses what to time, as in ROWS="help coding wide".
benchmark-speed: $(BENCHMARK_TOOLS)
	$(BIN)/python -m benchmarks.speed $(ROWS) $(OPTIONS)

benchmark-scale: $(RUNNABLE)
	$(BIN)/python -m benchmarks.scale $(OPTIONS)
