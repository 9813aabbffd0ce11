"""Benchmarks of the release build. `./dev bench` runs the short ones, and `./dev bench NAME...` the named ones.

Each benchmark takes a temporary directory and yields (label, result) pairs.
"""

import sys
import tempfile
from pathlib import Path

from tests.bench import analysis, clients, commands, hardening, inference, live, rewiring, supervision

BENCHMARKS = {
    "inference": inference.benchmark_inference,
    "kernels": inference.benchmark_kernels,
    "duty": inference.benchmark_duty_cycle,
    "recovery": supervision.benchmark_recovery,
    "ingest": supervision.benchmark_ingest,
    "analysis": analysis.benchmark_queries,
    "commands": commands.benchmark_commands,
    "live": live.benchmark_live_view,
    "fleet": supervision.benchmark_many_boards,
    "library": clients.benchmark_library,
    "archives": clients.benchmark_log_import,
}
LONG_BENCHMARKS = {
    "families": inference.benchmark_families,
    "soak": supervision.benchmark_soak,
    "crowded": supervision.benchmark_soak_under_load,
    "maximals": hardening.benchmark_overhead,
    "memory": hardening.benchmark_memory,
    "injection": hardening.benchmark_injection,
    "rewiring": rewiring.benchmark_small_model,
    "rewiring-vit-b": rewiring.benchmark_vit_b,
}

selected_names = sys.argv[1:] or list(BENCHMARKS)
BENCHMARKS |= LONG_BENCHMARKS
if not set(selected_names) <= set(BENCHMARKS):
    sys.exit(f"unknown benchmark in {selected_names}; the benchmarks are: {', '.join(BENCHMARKS)}")
for name in selected_names:
    print(f"\n{name}")
    with tempfile.TemporaryDirectory() as directory:
        for label, result in BENCHMARKS[name](Path(directory)):
            print(f"  {label:66}{result}", flush=True)
