---
classic_last: "{{ (classic_online.content | b64decode).split('-')[-1] | int }}"
classic_cpus: 4-{{ classic_last }}
classic_arguments: >-
  isolcpus=managed_irq,domain,{{ classic_cpus }} nohz_full={{ classic_cpus }} rcu_nocbs={{ classic_cpus }}
  irqaffinity=0-3 skew_tick=1 psi=0 mce=ignore_ce tsc=nowatchdog
classic_idle_files: $(seq -f sys/devices/system/cpu/cpu%g/power/pm_qos_resume_latency_us 4 {{ classic_last }})
# Each prints what it changes.
classic_set: >-
  put() { value=$1; shift; for file in $(grep -sLx -- "$value" "$@"); do echo "$value" > $file; echo $file; done; }; put
classic_raise: >-
  raise() { for id in $(awk -F '[ /()]+' -v name=$1 -v rank=$2 '$2 == name && $3 >= 4 && $41 != rank {print $1}'
  proc/[0-9]*/stat); do stubs/chrt --fifo --pid $2 $id; echo $id; done; }; raise
