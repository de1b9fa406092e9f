---
- name: Save the machine as one archive
  quietcore.linux.capture:
  tags: [always]
