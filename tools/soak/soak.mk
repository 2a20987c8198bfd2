# The soak test. MINUTES sets its length, and SEED the order of its upsets.
MINUTES ?= 15

.PHONY: soak

soak: root deps-test ## run mixed traffic through reloads, crashes and full tables for MINUTES (root)
	@$(MAKE) $(AFRESH) --silent all lab-tools
	@SHUNT=$(abspath $(BUILD)/shunt) PYTHONPATH=tools $(PYTHON) -B -m soak $(MINUTES) $(SEED)
