PYTHON ?= python3
EXERCISE ?= fd_loss
SUBMISSIONS ?= assignment
ARGS ?=
TORCH_INDEX ?=

BIN := .venv/bin
FDKIT := $(BIN)/fdkit
# The tests start hundreds of interpreters, which need cached bytecode, and some of them only wait.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder --timeout 900
KIT := .venv/kit.stamp
NBGRADER := .venv/nbgrader.stamp
DEV := .venv/dev.stamp

# The literal value of a path variable as one shell word: neither make nor the shell expands it.
quote = '$(subst ','\'',$(value $(1)))'
unexport SUBMISSIONS OUT

PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
INSTALL_NBGRADER := echo 'Installing nbgrader into .venv.' >&2 && $(PIP_INSTALL) -e '.[nbgrader]' && touch $(NBGRADER)
READ_TORCH_INDEX := import sys, tomllib; print(sys.argv[1] or tomllib.loads(open("kit.toml", encoding="utf-8-sig").read()).get("torch_index", ""))
# Exits with 0 for an nbgrader course. `fdkit grade` reports any error in the path itself.
IS_NBGRADER_COURSE := import pathlib, sys; from fdkit.intake.nbgrader_layout import find_course_root; sys.exit(find_course_root(pathlib.Path(sys.argv[1]), sys.argv[2]) is None)

.PHONY: help grade review check charts release lab audit stubs test test-answers test-fast lint check-pins bench nbgrader

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-12s %s\n", $$1, $$2 }'

grade: $(KIT) ## Grade SUBMISSIONS (a file, directory or zip) on EXERCISE, into OUT; ARGS adds options
	@if ! test $(NBGRADER) -nt "$(KIT)" && $(BIN)/python -c '$(IS_NBGRADER_COURSE)' $(call quote,SUBMISSIONS) $(EXERCISE) 2>/dev/null; then $(INSTALL_NBGRADER); fi
	@$(FDKIT) grade $(call quote,SUBMISSIONS) --exercise $(EXERCISE) $(if $(value OUT),--out $(call quote,OUT)) $(ARGS)

review: $(KIT) ## Serve the staff page of OUT, or of the SUBMISSIONS that `make grade` graded
	@$(FDKIT) review $(if $(value OUT),$(call quote,OUT),"out/$(EXERCISE)/$$($(BIN)/python -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).resolve().name)' $(call quote,SUBMISSIONS))") $(ARGS)

check: $(KIT) ## Run the public tests on assignment/, as a student sees them
	@$(FDKIT) check --exercise $(EXERCISE) $(ARGS)

charts: $(KIT) ## Draw every preview from the solutions
	@for chart in charts/[a-z]*.py; do $(FDKIT) charts --exercise $$(basename $$chart .py) --out $(if $(value OUT),$(call quote,OUT),charts) || exit; done

release: $(KIT) ## Build the student, nbgrader, Gradescope and GitHub releases of EXERCISE
	@$(FDKIT) release student nbgrader gradescope github --exercise $(EXERCISE) --out $(if $(value OUT),$(call quote,OUT),release/$(EXERCISE))

lab: $(KIT) ## Serve the draw-and-score lab on the solution
	@$(FDKIT) lab $(ARGS)

audit: $(KIT) ## Check EXERCISE's scores on the known wrong and correct answers
	@$(FDKIT) audit --exercise $(EXERCISE) $(ARGS)

stubs: $(KIT) ## Generate assignment/*.py from the solutions
	@$(FDKIT) stubs

nbgrader: $(NBGRADER) ## Install nbgrader into .venv; `make grade` does so for an nbgrader course

test: $(DEV) ## Run the kit's own tests
	$(PYTEST) -m "not corpus" $(ARGS)

test-answers: $(DEV) ## Check the scores and feedback of the corpora of constructed answers
	$(PYTEST) -m corpus $(ARGS)

test-fast: $(DEV) ## Run only the in-process tests
	$(PYTEST) -m "not slow" $(ARGS)

lint: $(DEV) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check && $(BIN)/ruff format --check && $(BIN)/mypy && $(BIN)/lint-imports

check-pins: $(DEV) ## Check that constraints.txt resolves for each supported Python and system
	$(BIN)/python .ci/check_pins.py

bench: $(DEV) ## Time the kit against its peers; ARGS picks the parts
	$(PIP_INSTALL) -e '.[bench]' && $(BIN)/python -m benchmarks $(ARGS)

$(KIT): pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "The pinned versions need Python 3.11 or later: add PYTHON=python3.11")'
	@echo 'Installing the kit into .venv. The first time takes a few minutes.' >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@index=$$($(BIN)/python -c '$(READ_TORCH_INDEX)' $(call quote,TORCH_INDEX)) && { test -z "$$index" || $(PIP_INSTALL) --no-deps --index-url "$$index" 'torch; sys_platform == "linux"'; }
	@$(PIP_INSTALL) -e . && $(BIN)/python -m compileall -q grader && touch $@

$(NBGRADER): $(KIT)
	@$(INSTALL_NBGRADER)

$(DEV): $(KIT)
	@echo 'Installing the development tools into .venv.' >&2
	@$(PIP_INSTALL) -e '.[dev]' && touch $@ $(NBGRADER)
