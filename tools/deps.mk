# The Debian 12 packages behind each target, and the check that the build has what it needs.
BUILD_PACKAGES := gcc libc6-dev pkgconf clang-19 bpftool libbpf-dev libevent-dev libjansson-dev \
	libyaml-dev libmnl-dev libsmartcols-dev libncurses-dev libhiredis-dev libpcap-dev node-llhttp
DEMO_PACKAGES := $(BUILD_PACKAGES) python3 iproute2 ethtool nginx curl
TEST_PACKAGES := $(DEMO_PACKAGES) libcmocka-dev python3-pytest python3-pytest-xdist python3-yaml \
	nftables iputils-ping prometheus dnsmasq-base tmux man-db groff-base zsh bash-completion \
	dpkg-dev lintian systemd redis-server tcpdump libclang-rt-19-dev \
	postgresql mariadb-server unbound openssl openssh-server \
	bind9-dnsutils hey nodejs default-jdk-headless nghttp2-client python3-redis python3-psycopg2 \
	python3-pymysql python3-websockets python3-requests libfaketime
LINT_PACKAGES := $(BUILD_PACKAGES) libcmocka-dev clang-format-19 clang-tidy-19 shellcheck flake8 \
	mypy
BENCH_PACKAGES := $(DEMO_PACKAGES) wrk haproxy xdp-tools nftables iptables iperf3 \
	python3-matplotlib tcpdump time redis-server
KERNEL_PACKAGES := $(TEST_PACKAGES) clang-16 qemu-system-x86 busybox-static kmod wireguard-tools

OLDEST_CLANG := 16
INSTALL_ADVICE := run `sudo make deps-build`

.PHONY: deps deps-build deps-demo deps-test deps-lint deps-bench deps-kernels toolchain

deps: ## install the packages for every target; deps-build installs only the build's
	@tools/install-packages $(sort $(TEST_PACKAGES) $(LINT_PACKAGES) $(BENCH_PACKAGES) \
		$(KERNEL_PACKAGES))

deps-build: PACKAGES = $(BUILD_PACKAGES)
deps-demo: PACKAGES = $(DEMO_PACKAGES)
deps-test: PACKAGES = $(TEST_PACKAGES)
deps-lint: PACKAGES = $(LINT_PACKAGES)
deps-bench: PACKAGES = $(BENCH_PACKAGES)
deps-kernels: PACKAGES = $(KERNEL_PACKAGES)
deps-build deps-demo deps-test deps-lint deps-bench deps-kernels:
	@tools/install-packages $(PACKAGES)

$(OBJECTS) $(BUILD)/user/main.o $(BUILD)/bpf/shunt.bpf.o: | toolchain

# Missing, these would be an error that names no remedy.
$(addprefix $(LLHTTP_SOURCE)/,api.c http.c llhttp.c): | toolchain

toolchain:
	@lacks() { echo "$$1:" '$(INSTALL_ADVICE)' >&2; exit 1; }; \
	for tool in $(firstword $(CC)) pkg-config $(firstword $(CLANG)) $(BPFTOOL); do \
		command -v $$tool >/dev/null || lacks "$$tool is missing"; \
	done; \
	for library in $(LIBRARIES); do \
		pkg-config --exists $$library || lacks "the library $$library is missing"; \
	done; \
	[ -f $(LLHTTP_SOURCE)/llhttp.c ] || lacks "llhttp's source is missing"; \
	version=$$($(CLANG) -dumpversion); \
	[ $${version%%.*} -ge $(OLDEST_CLANG) ] || \
		lacks "$(CLANG) is version $$version, and the BPF programs need $(OLDEST_CLANG) or later"
