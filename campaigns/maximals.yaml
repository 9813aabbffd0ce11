# The experiment of Roquet et al., "MaxiMals: A Low-cost Hardening Technique for Large Vision Transformers"
# (RADECS 2024): five models, each with and without hardening, and three kernels of ViT-L.
#
# To create all 13 bundles, run this on each board, in the agent's working directory:
#
#     beamrig-dut suite --device cuda photographs/
#
# Then run `beamrig init` on the host, replace the campaign.yaml that it writes with this file, and complete the
# sections boards, beam, positions and switches. docs/campaign.md lists every key.
version: 1
name: maximals

database: campaign.db
key_file: campaign.key
agents: 0.0.0.0:7411
status: 127.0.0.1:7412

beam:
  # counts: counts
  # timezone: Europe/London
  # facility_factor: 2.73e5
  # facility_distance_m: 13.9

# A workload with a baseline runs until its fluence equals that of the baseline, regardless of turn_time.
workloads:
  - {name: vit-l, bundle: vit-l-plain.bundle}
  - {name: vit-l-maximals, bundle: vit-l-maximals.bundle, baseline: vit-l}
  - {name: vit-h, bundle: vit-h-plain.bundle}
  - {name: vit-h-maximals, bundle: vit-h-maximals.bundle, baseline: vit-h}
  - {name: eva02, bundle: eva02-plain.bundle}
  - {name: eva02-maximals, bundle: eva02-maximals.bundle, baseline: eva02}
  - {name: swinv2, bundle: swinv2-plain.bundle}
  - {name: swinv2-maximals, bundle: swinv2-maximals.bundle, baseline: swinv2}
  - {name: maxvit, bundle: maxvit-plain.bundle}
  - {name: maxvit-maximals, bundle: maxvit-maximals.bundle, baseline: maxvit}
  - {name: mlp, bundle: vit-l-mlp.bundle}
  - {name: attention, bundle: vit-l-attention.bundle}
  - {name: block, bundle: vit-l-block.bundle}

boards:
  - name: board-a
    turn_time: 30m
    workloads: [vit-l, vit-l-maximals, vit-h, vit-h-maximals, eva02, eva02-maximals, swinv2, swinv2-maximals,
                maxvit, maxvit-maximals, mlp, attention, block]
    # switch: rack
    # outlet: 1

positions:
  # - {board: board-a, distance_cm: 138}

timeouts:
  load: 5m    # longer than the default, because the ViT-H bundle is 2.5 GB
