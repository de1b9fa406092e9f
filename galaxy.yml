---
namespace: quietcore
name: linux
version: 3.0.0
readme: README.md
authors:
  - quietcore.linux maintainers
description: Turn Linux hosts, KVM hypervisors and their guests into real-time machines, and prove it
license:
  - GPL-3.0-or-later
tags: [linux, infrastructure, realtime, latency, kvm]
build_ignore:
  - ".*"
  - "quietcore-linux-*.tar.gz"
  - "*/__pycache__"
  - Makefile
  - ansible.cfg
  - molecule
  - pyproject.toml
  - requirements-dev.txt
  - rt-reports
  - tests
  - tools
