# Runs the tests on a build with AddressSanitizer and UndefinedBehaviorSanitizer.
SANITIZED := BUILD=$(BUILD)/sanitized CC=clang-19 \
	CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'

.PHONY: test-sanitized test-untimed

test-sanitized: root deps-test ## run the tests that measure no time under ASan and UBSan (root)
	@$(MAKE) $(AFRESH) $(SANITIZED) --silent --keep-going --output-sync test-unit all lab-tools share
	@$(MAKE) --no-print-directory $(SANITIZED) test-untimed

test-untimed:
	$(PYTEST) -m 'not alone' --numprocesses 4
