---
galaxy_info:
  author: quietcore.linux maintainers
  description: Judge what a host is running
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
