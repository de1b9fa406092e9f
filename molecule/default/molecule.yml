---
ansible:
  env:
    LAB: containers
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/.collections:${MOLECULE_PROJECT_DIRECTORY}/.lab/collections
  # As in ansible.cfg, which Molecule does not read. Two tests of the fleet run without pipelining.
  cfg:
    defaults:
      internal_poll_interval: 0.01
    connection:
      pipelining: true
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory"]
verifier:
  options:
    # The tests of one group share their containers, and run in order.
    numprocesses: "3"
    dist: loadgroup
    s: false
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
