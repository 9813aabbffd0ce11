"""scripts/check_layout.py, on small source trees that break one rule each."""

import subprocess
import sys

import pytest

from tests.support.programs import ROOT

VALID_TREE = {
    "common/base/text.h": "",
    "host/store/db.h": '#include "common/base/text.h"',
    "host/store/db.c": '#include "host/store/db.h"\nconst char *query = "SELECT 1";',
    "host/store/runs.h": '#include "host/store/db.h"',
    "daemon/web/page.c": '#include "host/store/runs.h"',
}


def run_check(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return subprocess.run([sys.executable, ROOT / "scripts/check_layout.py", directory], capture_output=True, text=True)


def test_valid_tree_passes(tmp_path):
    result = run_check(tmp_path, VALID_TREE)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "expected_error"),
    [
        ("common/base/log.c", '#include "host/store/db.h"', "common/base must not include host/store/db.h"),
        ("dut/agent/agent.c", '#include "host/store/db.h"', "dut/agent must not include host/store/db.h"),
        ("daemon/main.c", '#include "host/demo/demo.h"', "daemon must not include host/demo/demo.h"),
        ("host/store/db.c", '#include "host/store/runs.h"', "include cycle: host/store/"),
        ("host/report/table.c", 'const char *query = "SELECT 1";', "SQL belongs in host/store"),
        ("host/other/file.c", "", "unknown directory host/other"),
    ],
)
def test_violation_is_reported(tmp_path, name, text, expected_error):
    result = run_check(tmp_path, VALID_TREE | {name: text})
    assert result.returncode == 1 and expected_error in result.stderr
