---
prerun: false
ansible:
  env:
    ANSIBLE_ROLES_PATH: ${MOLECULE_PROJECT_DIRECTORY}/..
  executor:
    args:
      ansible_playbook: ["--inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory"]
verifier:
  name: testinfra
scenario:
  test_sequence: [destroy, create, converge, idempotence, side_effect, verify, destroy]
