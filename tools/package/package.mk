# Installs the agent, and builds its Debian package.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
# A system-wide prefix keeps its configuration in /etc; any other keeps it to itself.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX))/etc

SHARED_FILES := man/man8/shunt.8 man/man5/shunt.yaml.5 bash-completion/completions/shunt \
	shunt/shunt.yaml
# Debian's zsh looks in vendor-completions under /usr, and in site-functions under /usr/local.
ZSHDIR ?= $(DATADIR)/zsh/$(if $(filter /usr,$(PREFIX:/=)),vendor-completions,site-functions)

.PHONY: install uninstall deb

install: $(BUILD)/shunt share ## install under PREFIX (/usr/local), below DESTDIR; starts nothing
	install -D -m 755 $(BUILD)/shunt "$(DESTDIR)$(BINDIR)/shunt"
	for file in $(SHARED_FILES); do \
		install -D -m 644 $(BUILD)/share/$$file "$(DESTDIR)$(DATADIR)/$$file" || exit; \
	done
	install -D -m 644 $(BUILD)/share/zsh/vendor-completions/_shunt "$(DESTDIR)$(ZSHDIR)/_shunt"
	sed -e 's|@BINDIR@|$(BINDIR)|' -e 's|@SYSCONFDIR@|$(SYSCONFDIR)|' \
		tools/package/shunt.service.in | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/shunt.service"
	[ -e "$(DESTDIR)$(SYSCONFDIR)/shunt/shunt.yaml" ] || \
		install -D -m 644 $(BUILD)/share/shunt/shunt.yaml \
			"$(DESTDIR)$(SYSCONFDIR)/shunt/shunt.yaml"

uninstall: ## remove what `make install` put there, but for the configuration
	$(RM) "$(DESTDIR)$(BINDIR)/shunt" "$(DESTDIR)$(UNITDIR)/shunt.service" \
		"$(DESTDIR)$(ZSHDIR)/_shunt" $(SHARED_FILES:%="$(DESTDIR)$(DATADIR)/%")

deb: $(BUILD)/shunt share ## build build/shunt_VERSION_ARCH.deb
	$(RM) -r $(BUILD)/deb
	$(MAKE) --no-print-directory install DESTDIR=$(abspath $(BUILD))/deb/debian/shunt \
		PREFIX=/usr UNITDIR=/lib/systemd/system
	tools/package/build-deb $(VERSION) $(BUILD)/deb $(BUILD)
