# The benchmarks' data is not in the repository. CONTRIBUTING.md says how to get it.
DATA ?= ../shared/benchmarks
CORPUS ?= ../shared/corpus
PAIRS ?= ../shared/relations
WORDNET ?= /usr/share/wordnet
PRESET ?= default

BENCHMARK := PYTHONPATH=$(CURDIR)/tests/support $(BIN)/python benchmarks
COMPARE := $(BIN)/taxograft evaluate --cache build/cache
FOOD := $(DATA)/food/taxonomy.csv
VERBS := $(DATA)/wordnet-verb/taxonomy.csv
PAPER_PRESETS := taxoexpan arborist tmn paper-s-raw paper-s paper-s-pgat paper-s-sib paper-s-roberta paper

.PHONY: bench-peers bench-ranking bench-latency bench-interfaces bench-shapes bench-comparison bench-speed bench-accuracy
.PHONY: bench-audit bench-scale bench-flags bench-ablation bench-best bench-workers bench-million bench-relations chaos check-gpu
.PHONY: bench-matching bench-matching-rate

bench-peers: install-dev
	$(BENCHMARK)/peers.py $(DATA)/wordnet-noun/taxonomy.csv build/peers

# Release 0.3.0 without its dependencies, which the speed ratios are measured against.
build/baseline: | install
	mkdir -p build/baseline-source
	git archive e7ca8a1 | tar -x -C build/baseline-source
	$(UV) pip install --quiet --no-deps --target $@ build/baseline-source

bench-latency: install build/baseline
	$(BENCHMARK)/latency.py $(DATA) build/baseline build/latency

bench-ranking: install build/baseline
	$(BENCHMARK)/ranking_stage.py $(DATA)/wordnet-noun/taxonomy.csv build/baseline build/ranking

bench-interfaces: install build/baseline
	$(BENCHMARK)/interfaces.py $(DATA) build/baseline build/interfaces

bench-shapes: install
	$(BENCHMARK)/shapes.py build/shapes

bench-comparison: install
	$(COMPARE) $(FOOD) --seeds 3 --out build/comparison/food-uncapped --preset cosine --preset bilinear --preset default
	$(COMPARE) $(FOOD) --seeds 3 --out build/comparison/food --epochs 15 $(addprefix --preset ,$(PAPER_PRESETS))
	$(COMPARE) $(VERBS) --out build/comparison/verbs-default
	$(COMPARE) $(VERBS) --out build/comparison/verbs-tmn --epochs 8 --preset tmn
	$(COMPARE) $(VERBS) --out build/comparison/verbs --epochs 5 --preset paper-s --preset paper
	$(COMPARE) $(VERBS) --task expansion --out build/comparison/expansion-default
	$(COMPARE) $(VERBS) --task expansion --out build/comparison/expansion --epochs 4 --preset paper-s

bench-speed: install
	$(BENCHMARK)/speed.py $(DATA) build/speed.json

bench-accuracy: install
	$(BENCHMARK)/fit_batch_ranker.py $(DATA) build/real-additions
	$(BENCHMARK)/real_additions.py $(DATA) build/real-additions
	$(BENCHMARK)/accuracy.py $(DATA) build/accuracy --preset $(PRESET)

bench-scale: install
	$(BENCHMARK)/scale.py $(DATA) build/scale

bench-matching: install-dev
	$(BENCHMARK)/fit_matcher.py $(DATA) $(WORDNET) build/cache
	$(BENCHMARK)/matching.py $(DATA) build/cache

bench-matching-rate: install
	$(BENCHMARK)/matching_rate.py $(DATA) build/matching-rate

bench-flags: install
	$(BENCHMARK)/duplicates.py $(DATA) $(WORDNET) build/cache
	$(BENCHMARK)/families.py $(DATA) build/families

bench-audit: install
	$(BENCHMARK)/audit.py $(DATA) build/audit

bench-ablation: install
	$(BENCHMARK)/ablation.py $(DATA) build/ablation
	$(BENCHMARK)/taxoenrich_ablation.py $(DATA) build/taxoenrich-ablation food

bench-best: install
	$(BENCHMARK)/best.py $(DATA) build/best --max-queries 2500 10000 0 --taxoenrich

bench-workers: install
	$(BENCHMARK)/workers.py $(DATA)/shopify/taxonomy.csv build/workers

bench-million: install build/baseline
	$(BENCHMARK)/million.py build/baseline build/million

bench-relations: install-parser
	$(BENCHMARK)/extraction.py $(CORPUS) build/paths $(foreach name,food wordnet-noun,$(DATA)/$(name)/taxonomy.csv $(DATA)/$(name)/dev.csv)
	$(BENCHMARK)/relation_presets.py build/relations --sets $(PAIRS)/nouns/* --paths build/paths --cache build/cache
	$(BENCHMARK)/relation_presets.py build/relations --sets $(PAIRS)/nouns/KHN $(PAIRS)/full/* --presets default
	$(BENCHMARK)/accuracy.py $(DATA) build/no-corpus --only food,wordnet-noun --split dev --cache build/cache
	$(BENCHMARK)/accuracy.py $(DATA) build/corpus --only food,wordnet-noun --split dev --cache build/cache --paths build/paths

chaos: install
	$(BENCHMARK)/chaos.py build

check-gpu: install
	$(BENCHMARK)/check_gpu.py build/gpu
