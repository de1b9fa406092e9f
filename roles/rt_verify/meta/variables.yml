---
# The source of this role's README, defaults/ and argument specs. Run `make docs` after a change.
short_description: Measure latency, and fail over the limit
description: >-
  Checks that the tuning is live, runs each tool under each scenario, and writes latency.json and report.html.
also_reads: all
example: |
  rt_isolated_cpus: 2-3
  rt_max_latency_us: 40
  rt_verify_duration: 10m
  rt_verify_scenarios: [idle, hackbench]
options:
  rt_max_latency_us:
    type: float
    description: The highest latency that passes, in microseconds. Required, unless O(rt_verify_gate) is false.
  rt_verify_gate:
    type: bool
    default: true
    description: >-
      Judge the result. When false, any machine is measured, tuned or not, and nothing passes or fails on latency.
  rt_verify_require_tuning:
    type: bool
    default: true
    description: >-
      When false, a host that we have not tuned is measured and gated as it is, on the CPUs that its kernel isolates, or
      else on all. Every report then says that the tuning was not checked. The playbook site and a rollout's gate refuse
      it.
  rt_verify_duration:
    type: raw
    default: 1m
    description: How long each run lasts, such as V(90), V(10m), V(12h) or V(3d). At most 30 days.
  rt_verify_priority:
    type: int
    default: 95
    description: The FIFO priority of the measuring threads.
  rt_verify_interval_us:
    type: int
    default: 199
    description: >-
      The period of the measuring threads. At least 10, or 100 for rtla-timerlat. A period that divides the tick's, as
      200 and 1000 do, meets the tick either always or never, so a run can miss it.
  rt_verify_binary:
    type: raw
    description: >-
      A cyclictest on the controller, to run in place of the distribution's, or a map of one for each
      architecture. At most 64 MiB.
  rt_verify_tools:
    type: list
    default: [cyclictest]
    elements: str
    choices: [cyclictest, oslat, hwlatdetect, rtla-timerlat, round-trip, custom]
    description: The tools, which run one after the other.
  rt_verify_limits_us:
    type: dict
    default: {}
    description: A limit in microseconds for single tools, in place of O(rt_max_latency_us).
  rt_verify_percentile_limits_us:
    type: dict
    default: {}
    description: Percentiles such as 99.9, each with its limit in microseconds, for the tools that keep a histogram.
  rt_verify_cpus:
    type: raw
    description: The CPUs to measure. By default the isolated ones that are free, or else all.
  rt_verify_scenarios:
    type: list
    default: [idle]
    elements: str
    description: >-
      V(idle), V(cpu), V(memory), V(disk), V(hackbench), traffic to or from O(rt_verify_peer) by V(transmit) and
      V(receive), or a name from O(rt_verify_loads).
  rt_verify_loads:
    type: dict
    default: {}
    description: Your own loads, each a name with a command that runs until it is stopped. No shell reads it.
  rt_verify_load_cpus:
    type: raw
    description: Where loads run. By default, on the housekeeping CPUs.
  rt_verify_load_on:
    type: str
    default: host
    choices: [host, hypervisor]
    description: For a guest, V(hypervisor) runs the load there. That takes one scenario at a time.
  rt_verify_stop_on_excess:
    type: bool
    default: false
    description: End the measurement at the first latency over its limit.
  rt_verify_explain:
    type: raw
    description: >-
      How long to look for the cause after a failed gate, in a second run that is traced and never changes the verdict.
      By default O(rt_verify_duration), and at most V(2m). V(0) switches it off.
  rt_verify_trace:
    type: str
    default: none
    choices: [none, ftrace, lttng]
    description: >-
      Keep and fetch a kernel trace that ends at cyclictest's first excess. Tracing adds latency of its own.
  rt_verify_allow_busy:
    type: bool
    default: false
    description: Consent to measure on CPUs that a workload or vCPU uses, below its priority.
  rt_verify_cancel:
    type: bool
    default: false
    description: End a measurement that is still running on the host, and start anew.
  rt_verify_before_tasks:
    type: str
    description: A task file to run before measuring.
  rt_verify_after_tasks:
    type: str
    description: A task file to run after measuring, whatever the result.
  rt_verify_label:
    type: str
    default: default
    description: The name under which this result is kept. The report overlays the labels.
  rt_verify_baseline:
    type: str
    description: >-
      A label whose maxima this run must not exceed by more than O(rt_verify_max_regression_percent). V(previous) is the
      last run that passed with the same tool, load and CPUs.
  rt_verify_max_regression_percent:
    type: float
    default: 10
    description: How much worse than the baseline still passes.
  rt_verify_regression_tolerance_us:
    type: float
    default: 2
    description: So many microseconds over the baseline always pass, whatever the percentage.
  rt_compare:
    type: dict
    description: >-
      The candidates of the playbook compare, each a name with tuning variables. They take the place of the inventory's,
      and of extra variables, as a whole. The inventory is the baseline. At most 20.
  rt_compare_rounds:
    type: int
    description: >-
      How often compare measures the baseline and each candidate. By default 5, or more where that could show nothing.
      At most 100.
  rt_compare_metric:
    type: raw
    default: max
    description: The figure of a run that compare judges by. V(max), V(mean), or a percentile such as V(99.99).
  rt_compare_seed:
    type: int
    description: The seed of the runs' random order. By default a new one, which comparison.json records.
  rt_verify_from:
    type: str
    description: >-
      A tool's output, in a file on the controller, to judge and draw in place of measuring. No connection is made, and
      every report says that it was imported.
  rt_verify_custom:
    type: dict
    description: Your own measuring program, for the tool V(custom). It is started on the measured CPUs.
    options:
      binary:
        type: raw
        required: true
        description: A file on the controller, or a map of one for each architecture.
      arguments:
        type: raw
        description: Its arguments, in which {cpus}, {seconds}, {priority} and {interval_us} are filled in.
      pattern:
        type: str
        description: A regular expression whose first group is a maximum. The highest match counts.
      json_key:
        type: str
        description: The dotted path of the maximum, where it prints JSON.
      unit:
        type: str
        default: us
        choices: [ns, us, ms]
        description: The unit of that maximum.
  rt_verify_peer:
    type: str
    description: Another host of the inventory, for the tool V(round-trip) and for traffic.
  rt_verify_peer_address:
    type: str
    description: The peer's IPv4 address on the link to measure. By default its ansible_host.
  rt_verify_peer_port:
    type: int
    default: 11111
    description: The echo's port. Traffic uses the next two. Hosts that share a peer need different ones.
  rt_verify_traffic_rate:
    type: str
    default: 100Mbit
    description: The rate of the UDP traffic in V(transmit) and V(receive).
  rt_verify_round_trip:
    type: dict
    description: The settings of the tool V(round-trip).
    options:
      protocol:
        type: str
        default: udp
        choices: [udp, tcp]
        description: The protocol.
      size:
        type: int
        default: 500
        description: The bytes in a message.
      interval_us:
        type: int
        default: 1000
        description: The time between messages.
      deadline_us:
        type: int
        description: A later reply, or none, is a missed deadline. By default the interval.
      priority:
        type: int
        default: 80
        description: The FIFO priority of both ends, or 0 for the normal policy.
      tos:
        type: int
        default: 16
        description: The IP_TOS of both ends. 16, low delay, gives priority 6.
      cpu:
        type: raw
        description: The CPU of this end, by number or name. By default the first isolated one, and else any.
      peer_cpu:
        type: int
        description: The CPU of the echo. By default any that is not isolated.
      limits:
        type: dict
        description: The gate, which needs at least one. With a maximum, no packet may be lost unless you allow it.
        options:
          min_us:
            type: float
            description: For the minimum.
          mean_us:
            type: float
            description: For the mean.
          median_us:
            type: float
            description: For the median.
          max_us:
            type: float
            description: For the maximum.
          lost:
            type: int
            description: For lost packets.
          missed:
            type: int
            description: For missed deadlines.
      custom:
        type: dict
        description: Your own program for both ends, in place of sockperf.
        options:
          binary:
            type: raw
            required: true
            description: A file on the controller, or a map of one for each architecture.
          server_arguments:
            type: raw
            description: For the peer. {address}, {port}, {size}, {interval_us}, {tos} and {seconds} are filled in.
          client_arguments:
            type: raw
            description: The same for this host.
          pattern:
            type: str
            required: true
            description: A regular expression whose first group is one round trip. Every match counts.
          lost_pattern:
            type: str
            required: true
            description: The same for the number of lost packets, which it must print last.
          unit:
            type: str
            default: us
            choices: [ns, us, ms]
            description: The unit of a round trip.
