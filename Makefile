# Every target sets itself up. See docs/contributing.md.
SHELL := bash
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
SCENARIO ?= vm
SEEDS ?= 0-199
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.lab/bin:$(PATH):/usr/sbin:/sbin
export PYTHONPATH := $(CURDIR)/tests:$(CURDIR)/tools
# An installed copy must not stand in for the clone.
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.collections

IMAGE_PACKAGES := python3-venv git openssh-client mmdebstrap apt-utils debian-archive-keyring
VM_PACKAGES := $(IMAGE_PACKAGES) qemu-system-x86 qemu-utils seabios e2fsprogs fdisk trace-cmd babeltrace2 \
  ovmf dosfstools qemu-system-arm u-boot-qemu u-boot-tools cpio kmod
TEST_PACKAGES := $(IMAGE_PACKAGES) podman runc python3-libvirt chromium sockperf cpio qemu-utils xorriso busybox

# The fake machines are thousands of small files, which cost less in memory. Their commands must be able to run there.
IN_MEMORY = $(if $(findstring noexec,$(shell findmnt --output OPTIONS /dev/shm)),,TMPDIR=/dev/shm)

define apt
	@. /etc/os-release 2>/dev/null; case "$$ID $$VERSION_ID" in "debian 12" | "debian 13") ;; *) \
	  echo "This needs Debian 12 or 13, with sudo, on x86-64. Use a virtual machine of that." >&2; \
	  echo "Nothing was changed. It would have installed: $(1)" >&2; exit 1 ;; esac
	@if [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(1) 2>&1 | sort -u)" != installed ]; then \
	  $(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1); fi
endef

# The trap removes the lab after a failure or Ctrl-C as well.
define molecule
	trap 'python -m lab down $(2)' EXIT; python -m lab image $(2) && molecule --base-config .config/molecule/config.yml test -s $(1)
endef

.PHONY: test test-all beside-containers lint unit containers test-sequences test-vm demo bench bench-causes bench-fair-server bench-guest bench-latency bench-noise bench-settings test-matrix docs example test-tools vm-tools

# The containers take longest, so the rest runs beside them and gives way.
test: test-tools
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=recurse containers beside-containers

beside-containers:
	@nice $(MAKE) --no-print-directory --jobs=1 lint unit

lint: test-tools
	yamllint --strict .
	ansible-lint
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache --no-logo

# One worker more than there are cores fills the time in which a test waits.
unit: test-tools
	$(IN_MEMORY) pytest -q -n $$(($$(nproc) + 1))

test-sequences: test-tools
	$(IN_MEMORY) QUIETCORE_SEEDS=$(SEEDS) pytest -q --capture=no tests/unit/engine/test_sequences.py -k random

containers: test-tools
	$(call molecule,default,containers)

test-vm: vm-tools
	$(call molecule,$(SCENARIO),$(SCENARIO))

test-matrix: test-tools
	tools/matrix.sh

test-all: test-tools
	@python -m all_runs

demo: vm-tools
	python -m lab demo

bench: test-tools
	@python -m bench

bench-causes: vm-tools
	@python -m bench.causes

bench-fair-server: vm-tools
	@python -m bench.latency.fair_server

bench-guest: vm-tools
	@python -m bench.guest

bench-latency: vm-tools
	@python -m bench.latency

bench-settings: vm-tools
	@python -m bench.latency.study

bench-noise: vm-tools
	@python -m bench.noise

docs: .venv/ready
	PYTHONPATH=tests:tools:.collections python -m docs

example: .venv/ready
	python -m example_server

test-tools:
	$(call apt,$(TEST_PACKAGES))
	@$(MAKE) -s .venv/ready

vm-tools:
	$(call apt,$(VM_PACKAGES))
	@$(MAKE) -s .venv/ready

.venv/ready: requirements-dev.txt
	@echo "Installing the development tools into .venv"
	/usr/bin/python3 -m venv .venv
	.venv/bin/pip install --quiet -r requirements-dev.txt
	touch $@
