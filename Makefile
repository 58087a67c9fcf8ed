PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cli feature_repo migrations serving simulator store training

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[content,dev,postgres,ray,redis,word2vec]'
	touch $@

demo: install
	$(BIN)/nextwatch demo
	@echo "To have nextwatch on your PATH: source $(BIN)/activate"

test: install
	$(BIN)/pytest -n 2 --dist loadfile

# Static tools cannot follow the package-dir mapping, so they see the checkout through a link named nextwatch.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build && ln -sfn .. build/nextwatch
	MYPYPATH=build $(BIN)/mypy $(PACKAGES:%=-p nextwatch.%)
	PYTHONPATH=build $(BIN)/lint-imports
