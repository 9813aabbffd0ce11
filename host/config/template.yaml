# A beamrig campaign. Verify it with `beamrig check`, and run it with `beamrigd`.
# Paths on the host are relative to this file. docs/campaign.md lists every key.
version: 1
name: my-campaign

database: campaign.db
key_file: campaign.key    # authenticates the agents; copy it to each board, and keep it secret
agents: 0.0.0.0:7411      # the address on which the daemon accepts connections from agents
status: 127.0.0.1:7412    # the address of the read-only status page

# Rates require the count log, the facility factor and the board's position. Until all three are known, events are
# stored but excluded from the rates. You can add them later, and the results are then recomputed.
beam:
  # counts: counts                # the directory of ChipIR's countlog-*.txt files, a single file, or a URL
  # timezone: Europe/London       # the time zone of the timestamps in the count log and in this file
  # facility_factor: 2.73e5       # n/cm2 per monitor count; ask the facility for the current value
  # facility_distance_m: 13.9     # from the neutron source to the point that distance_cm is measured from
  # calibration_percent: 10       # the uncertainty of facility_factor, which is reported with the results

workloads:
  - name: vit-b
    bundle: vit-b.bundle          # made by `beamrig-dut golden`; on the board, relative to the agent's directory
    # scrub_every: 60s
  # - name: vit-b-hardened
  #   bundle: vit-b-hardened.bundle
  #   baseline: vit-b             # runs until its fluence equals that of this workload
  # - name: my-benchmark          # an external program; docs/programs.md describes how it reports errors
  #   command: python3 bench.py   # requires an agent that was started with --allow-commands
  #   reports: libLogHelper       # omit this if the program uses libbeamrig or prints its reports

switches:
  # - name: rack
  #   type: lindy                 # docs/power.md lists the supported types
  #   url: http://192.168.1.100
  #   user: snmp
  #   password_file: rack.password

boards:
  - name: board-a                 # must match `beamrig-dut agent --name board-a`
    workloads: [vit-b]
    # turn_time: 30m              # the time slice, if there are several workloads; or turn_fluence or turn_events
    # switch: rack
    # outlet: 1

# An edit to an entry applies to the entry's whole time span, including the past. When a board is moved or the facility
# factor changes, end the current entry with `to`, and add a new one with `from`.
positions:
  # - board: board-a
  #   distance_cm: 138            # or set attenuation instead
  #   to: 2027-03-02 14:00
  # - board: board-a
  #   distance_cm: 95
  #   from: 2027-03-02 14:20

timeouts:
  hang: 2s       # for a workload to make progress; extended to five times its slowest step so far
  load: 120s     # from the start of a run to the end of its first iteration
  silence: 5s    # for any message from the agent
  boot: 3m       # for the agent to reconnect after a reboot or a power cycle
  outage: 10m    # before a power cycle, if several boards stop responding at the same time

backups:
  every: 1h
  keep: 3

# docs/live.md describes the target, push destinations and alerts.
target:
  # events: 100                   # for each workload on each board; or set within_percent: 20 instead
  # class: sdc

push:
  # - name: influx
  #   url: https://influx.example.org/api/v2/write?org=lab&bucket=beam
  #   token_file: influx.token

alerts:
  # - name: shift
  #   url: https://ntfy.sh/CHOOSE-A-SECRET-TOPIC
  # - name: dead-man
  #   url: https://monitor.example.org/ping/SECRET
  #   format: heartbeat
