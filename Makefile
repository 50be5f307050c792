# Any Python 3 will do: it only installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
UV ?= $(or $(shell command -v uv),$(CURDIR)/build/uv/bin/uv)
BIN := .venv/bin
SOURCES := __init__.py api cli core distributed jobs model relations taxonomy
PACKAGE_LINK := .venv/import-root/taxograft
# The two test processes share the cores, so an OpenMP thread must not spin while it waits for another.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
PARSER_WHEEL := https://github.com/explosion/spacy-models/releases/download/en_core_web_sm-3.8.0/en_core_web_sm-3.8.0-py3-none-any.whl

# uv compiles no bytecode, so without this each Ray worker would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-dev install-parser demo wheel test test-all test-unit test-integration test-system test-firefox lint

install: .venv/installed
install-dev: .venv/installed-dev

# It runs outside the checkout, where .python-version cannot make pyenv select a version that it lacks.
$(CURDIR)/build/uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/build/uv"
	build/uv/bin/pip install --quiet uv

.venv/installed: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --quiet --frozen --inexact --no-dev
	touch $@

# Static tools name a package after its directory. The link lets them resolve `taxograft` in a checkout of any name.
.venv/installed-dev: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --quiet --frozen --inexact
	mkdir -p $(dir $(PACKAGE_LINK)) && ln -sfn ../.. $(PACKAGE_LINK)
	touch $@ .venv/installed

# spaCy's English model is not on PyPI. It comes from conda-forge if micromamba is installed, and else from GitHub.
install-parser: install-dev
	@ls -d .venv/lib/python*/site-packages/en_core_web_sm >/dev/null 2>&1 || if command -v micromamba >/dev/null; then \
	  micromamba create -y -q -p "$(CURDIR)/build/parser" -c conda-forge --no-deps spacy-model-en_core_web_sm=3.8 && \
	  cp -r build/parser/en_core_web_sm* .venv/lib/python*/site-packages; \
	else $(UV) pip install --quiet $(PARSER_WHEEL); fi || echo "en_core_web_sm is not installed: its tests will be skipped."

demo: install
	$(BIN)/taxograft complete examples/food/taxonomy.csv examples/food/new-concepts.csv --out build/demo --workers 1

wheel: | $(UV)
	$(UV) build --quiet

# Much of a job is a chain of processes starting, which leaves a core free for a second test process.
test: install-parser
	$(PYTEST) -m "not extended"

test-all: install-parser
	$(PYTEST)

test-unit test-integration test-system: test-%: install-parser
	$(PYTEST) tests/$*

# Later releases of Playwright need a command of WebDriver BiDi that Firefox ESR 153 lacks.
test-firefox: install-dev
	TEST_BROWSER=firefox $(UV) run --no-sync --with 'playwright==1.64.*' python -m pytest tests/integration/report

lint: install-dev
	$(UV) lock --quiet --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix $(PACKAGE_LINK)/,$(SOURCES))

include benchmarks/benchmarks.mk
