# The linters, over the product, its tests and its tools alike.
CODE_FOLDERS := .ci bpf user tests tools
C_FILES := $(shell find $(CODE_FOLDERS) -name '*.[ch]')
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))

# The files in folders $(2) whose first line names an interpreter that matches $(1).
HASH := \#
scripts = $(shell find $(2) -type f -exec awk \
	'/^$(HASH)!.*$(1)/ { print FILENAME } { nextfile }' {} +)

.PHONY: format lint-format lint-c lint-shell lint-python $(TIDY_TARGETS)

format: ## format the C code
	clang-format-19 -i $(C_FILES)

lint-format:
	@clang-format-19 --dry-run --Werror $(C_FILES)

lint-c: $(TIDY_TARGETS)

$(TIDY_TARGETS): tidy/%: $(SKELETON)
	@clang-tidy-19 --quiet $* -- $(if $(filter %.bpf.c,$*),$(BPF_FLAGS),$(USER_FLAGS)) \
		-fno-caret-diagnostics

lint-shell:
	shellcheck $(call scripts,sh$$,$(CODE_FOLDERS))

lint-python:
	$(PYTHON) -m flake8 tests tools $(call scripts,python,$(CODE_FOLDERS))
	MYPYPATH=tools $(PYTHON) -m mypy --strict --scripts-are-modules --cache-dir $(BUILD)/mypy \
		$(sort $(shell find tools -name '*.py') $(call scripts,python,tools))
