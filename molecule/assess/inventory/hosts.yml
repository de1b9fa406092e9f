---
# A newcomer's inventory: none of our groups, and none of our variables.
servers:
  hosts:
    assess:
