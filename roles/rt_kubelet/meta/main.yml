---
galaxy_info:
  author: quietcore.linux maintainers
  description: Give a node's pods the isolated CPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
