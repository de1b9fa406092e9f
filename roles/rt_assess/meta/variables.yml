---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Judge what a host is running
description: >-
  Lists what costs latency on any host, worst first, and suggests the variables that adopt it. It needs no variables,
  and writes nothing on the host.
example: |
  rt_assess_fail_on: high
options:
  rt_assess_fail_on:
    type: str
    default: none
    choices: [none, high, medium, low]
    description: The least severity of a finding that fails the host.
