---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Install the PREEMPT_RT kernel and make it the default
description: >-
  Installs nothing where an RT kernel is already there. No kernel becomes the default unless it can run the machine,
  and one that the package manager brings later gets its trial at the next boot.
also_reads:
  - rt_boot_loader
  - rt_boot_trial
  - rt_boot_trial_watchdog
  - rt_boot_uboot_boot_count
  - rt_boot_uboot_variable
  - rt_boot_uboot_max_line
  - rt_boot_uboot_max_words
example: |
  rt_isolated_cpus: 2-3
  rt_kernel_version: 6.1.0-50-rt-amd64
options:
  rt_kernel_install:
    type: bool
    default: true
    description: Whether the host should run an RT kernel. Turning it off takes back a kernel that we installed.
    cost: Some throughput. An RT kernel usually has no EFI variables.
    gain: Counted
  rt_kernel_version:
    type: str
    description: >-
      The release to install and boot, such as V(6.1.0-50-rt-amd64). By default, the newest RT kernel that is
      installed.
  rt_kernel_packages:
    type: list
    elements: str
    default: []
    description: >-
      The packages that hold the kernel, and its headers for DKMS: names, or paths of files on the host. By default,
      those of Debian, Ubuntu or the RHEL family.
  rt_kernel_repository:
    type: str
    description: >-
      The dnf repository that has the kernel. It stays switched on, so that updates arrive, unless
      C(rt_kernel_version) is set. By default, the distribution's real-time one.
  rt_kernel_ignored_drivers:
    type: list
    elements: str
    default: []
    description: >-
      Modules that the host uses now, and that a new kernel may lack, such as that of a NIC which you can do without.
  rt_kernel_pro_token:
    type: str
    description: >-
      Attaches Ubuntu before 25.10 to Ubuntu Pro, which its RT kernel needs. It is never logged or stored by us.
