# The targets that work on a bare system. Each installs its packages and then starts make afresh,
# so that the compiler and libraries are looked for only once they are there.
AFRESH = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: test demo lint help root

test: root deps-test ## install what is missing and run every test (root)
	@$(MAKE) $(AFRESH) all lab-tools $(UNIT_TESTS) $(PROPERTY_TESTS) $(BPF_TESTS)
	@$(MAKE) --no-print-directory -j1 --keep-going test-unit test-properties test-bpf test-e2e
	@$(MAKE) $(AFRESH) test-fuzz

demo: root deps-demo ## install what is missing and show shunt at work, in namespaces (root)
	@$(MAKE) $(AFRESH) --silent all lab-tools
	@SHUNT=$(abspath $(BUILD)/shunt) tools/demo

lint: deps-lint ## install what is missing and run every linter
	@$(MAKE) $(AFRESH) --keep-going --output-sync lint-format lint-c lint-shell lint-python

root:
	@[ "$$(id -u)" = 0 ] || \
		{ echo 'This loads BPF programs: run `sudo make $(MAKECMDGOALS)`' >&2; exit 1; }

help: ## list the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 14
