# Manual pages, completion and the docs' tables, filled in from the tables of commands and settings.
GENERATE := $(BUILD)/tools/manual/generate
GENERATED_DOCS := docs/commands.md docs/settings.md
SHARE := $(addprefix $(BUILD)/share/,man/man8/shunt.8 man/man5/shunt.yaml.5 \
	bash-completion/completions/shunt zsh/vendor-completions/_shunt shunt/shunt.yaml)

.PHONY: share docs picture

share: $(SHARE) ## build the manual pages, completion and example file

$(GENERATE): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tools/manual/*.c)) $(BUILD)/libshunt.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(USER_LIBS)

$(BUILD)/share/man/man8/shunt.8: tools/manual/shunt.8
$(BUILD)/share/man/man5/shunt.yaml.5: tools/manual/shunt.yaml.5
$(BUILD)/share/bash-completion/completions/shunt: tools/manual/shunt.bash
$(BUILD)/share/zsh/vendor-completions/_shunt: tools/manual/shunt.zsh
$(BUILD)/share/shunt/shunt.yaml: tools/manual/shunt.yaml

$(SHARE): $(GENERATE)
	@mkdir -p $(@D)
	$(GENERATE) < $(filter-out $(GENERATE),$^) > $@

docs: $(GENERATE) ## bring the docs' tables of commands and settings up to date
	for page in $(GENERATED_DOCS); do \
		$(GENERATE) < $$page > $(BUILD)/page.md && cp $(BUILD)/page.md $$page || exit; \
	done

picture: $(BUILD)/shunt ## capture docs/top.svg again (root)
	SHUNT=$(abspath $<) PYTHONPATH=tools $(PYTHON) -B tools/manual/picture.py > $(BUILD)/top.svg
	cp $(BUILD)/top.svg docs/top.svg

test-e2e: share
