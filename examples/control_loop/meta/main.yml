---
galaxy_info:
  role_name: control_loop
  namespace: example
  author: quietcore.linux maintainers
  description: Run a control loop on an isolated CPU
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
