---
galaxy_info:
  author: quietcore.linux maintainers
  description: Give a guest its hypervisor's time
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
