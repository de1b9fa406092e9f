---
galaxy_info:
  author: quietcore.linux maintainers
  description: Measure latency, and fail over the limit
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"

# Ansible checks a role's arguments before the role's first task. Only a dependency runs earlier, and so can keep an
# old pass from outliving that check. It runs each time the role is named, so the role must too.
dependencies:
  - role: quietcore.linux.rt_verify.attempt
allow_duplicates: true
