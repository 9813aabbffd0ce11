"""Complete demo campaigns, run from the release build and from dist/."""

import re
import shutil
import subprocess

from tests.support.campaign import format_constant_beam_log
from tests.support.demo_assertions import assert_faults_recorded_once, get_first_event_delays_s
from tests.support.programs import RELEASE, ROOT, Programs


def test_demo_of_vit_b_with_real_counts_records_each_fault_once(sample_images, data_directory, tmp_path):
    model_options = ("--model", "google/vit-base-patch16-224", "--images", sample_images[0].parent)
    counts = data_directory / "chipir-2023-12/countlog-2023-12-07.txt"
    result = RELEASE.run_json(
        "beamrig", "demo", "--dir", tmp_path, *model_options, "--counts", counts, "--duration", "2m", timeout=900
    )
    (tmp_path / "demo.bundle").unlink()
    totals = assert_faults_recorded_once(result)
    assert totals["sdc"] > totals["critical_sdc"] > 0 and totals["due"] > 0


def test_relocated_dist_runs_demo_with_bundled_libraries(tmp_path):
    moved = shutil.copytree(ROOT / "dist", tmp_path / "moved", symlinks=True)
    ldd_output = subprocess.run(["ldd", *(moved / "bin").iterdir()], capture_output=True, text=True, check=True).stdout
    system_libraries = {
        name for name, path in re.findall(r"(\S+) => (\S+)", ldd_output) if not path.startswith(str(moved))
    }
    assert system_libraries <= {
        "libc.so.6",
        "libm.so.6",
        "libresolv.so.2",
        "libdl.so.2",
        "libpthread.so.0",
        "librt.so.1",
    }

    programs = Programs(moved / "bin")
    result = programs.run_json("beamrig", "demo", "--dir", tmp_path / "demo")
    assert_faults_recorded_once(result)
    first_event_delays_s = get_first_event_delays_s(result)
    assert set(first_event_delays_s) == {"sdc", "critical_sdc", "due"} and max(first_event_delays_s.values()) < 30

    (tmp_path / "log").write_text(
        format_constant_beam_log(1688205600, 9)
    )  # 2023-07-01 10:00, during British Summer Time.
    summary = programs.run_json(
        "beamrig", "import", "counts", "--db", tmp_path / "db", "--timezone", "Europe/London", tmp_path / "log"
    )
    assert summary["from"] == "2023-07-01T09:00:00.000Z"


def test_tree_and_dist_fit_in_64_mib_and_exclude_cuda_emulator():
    tracked = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    shipped = [path for path in (ROOT / "dist").rglob("*") if path.is_file()]
    files = shipped + [ROOT / name for name in tracked.split("\0") if (ROOT / name).is_file()]
    assert shipped
    assert sum(path.stat().st_size for path in files) < 64 << 20
    assert not any(b"CUDA_EMULATOR_FAIL" in path.read_bytes() for path in shipped if path.suffix != ".md")
