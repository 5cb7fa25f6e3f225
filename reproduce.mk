# `make reproduce` rebuilds both papers' tables and figures, which docs/papers.md discusses.
# Finished runs are not repeated; `make clean` starts afresh.
.PHONY: reproduce reproduce-performance-controlled reproduce-stratified-pca
SEED ?= 0
# A Parquet or CSV file of Covertype. Without one, scikit-learn downloads it.
COVERTYPE ?=
PAPERS := build/papers/seed$(SEED)

reproduce: reproduce-performance-controlled reproduce-stratified-pca

$(PAPERS):
	mkdir -p $@

reproduce-performance-controlled: $(INSTALLED) | $(PAPERS)
	$(BIN)/python -m benchmarks.papers.performance_controlled --seed $(SEED) --results $(PAPERS) \
	  $(if $(COVERTYPE),--data $(COVERTYPE)) | tee $(PAPERS)/tables.md

reproduce-stratified-pca: $(INSTALLED) | $(PAPERS)
	$(BIN)/python -m benchmarks.papers.stratified_pca --seed $(SEED) --results $(PAPERS) \
	  | tee $(PAPERS)/stratpca.md
