"""Converting radiation-setup's configuration files to a campaign file."""

import json

import pytest

from tests.support.programs import SANITIZED

MACHINE_TEMPLATE = """ip: 127.0.0.{number}
receive_port: 102{number}
hostname: board {number}
username: beam
password: not-for-the-file
power_switch_ip: 127.0.0.9
power_switch_port: !!int {number}
power_switch_model: lindy
boot_waiting_time: !!int 300
max_timeout_time: !!int {number}0
disable_os_soft_reboot: !!bool {no_reboot}
json_files: [
  "/on/another/computer/{number}.json",
]
"""
GEMM_BENCHMARK = {
    "killcmd": "pkill -9 -f gemm",
    "exec": 'nohup /opt/gemm --tag "a: #b" &\r\n',
    "codename": "gemm",
    "header": "",
}


@pytest.fixture
def import_command(tmp_path):
    (tmp_path / "machines").mkdir()
    for number, benchmarks in (
        (1, [GEMM_BENCHMARK]),
        (2, [GEMM_BENCHMARK, {**GEMM_BENCHMARK, "exec": "sudo /opt/gemm --half"}]),
    ):
        text = MACHINE_TEMPLATE.format(number=number, no_reboot=number == 1) + "fan_speed: 3\n" * (number - 1)
        (tmp_path / f"machines/{number}.yaml").write_text(text)
        (tmp_path / f"machines/{number}.json").write_text(json.dumps(benchmarks))
    machines = [{"enabled": number < 3, "cfg_file": f"machines/{number}.yaml"} for number in (1, 2, 3)]
    (tmp_path / "server.yaml").write_text(f"server_ip: 127.0.0.5\nserver_log_file: server.log\nmachines: {machines}\n")
    return "beamrig", "import", "radiation-setup", tmp_path / "server.yaml", "--output", tmp_path / "campaign.yaml"


def test_conversion_writes_valid_campaign_file_and_lists_todo_items(import_command, tmp_path):
    result = SANITIZED.run_json(*import_command)
    assert [(workload["name"], workload["command"], workload["hang"]) for workload in result["workloads"]] == [
        ("gemm", '/opt/gemm --tag "a: #b"', 20),
        ("gemm-2", "sudo /opt/gemm --half", 20),
    ]
    first, second = result["boards"]
    assert (first["name"], first["outlet"], first["agentless"]["port"], second["turn_time"]) == (
        "board_1",
        1,
        1021,
        "1h",
    )
    assert ("reboot" in first["agentless"], "reboot" in second["agentless"], len(result["switches"])) == (
        False,
        True,
        1,
    )
    todo_text = " ".join(result["decisions"])
    assert all(word in todo_text for word in ("count log", "ssh-copy-id", "fan_speed", "3.yaml", "sudo", "127.0.0.5"))
    assert "reject" not in todo_text
    text = (tmp_path / "campaign.yaml").read_text()
    assert "not-for-the-file" not in text and "boot: 5m" in text and (tmp_path / "campaign.key").exists()
    assert "was not overwritten" in SANITIZED.run_expecting_error(*import_command)


def test_invalid_json_is_rejected_and_outlet_conflict_is_listed_as_decision(import_command, tmp_path):
    (tmp_path / "machines/2.json").write_text('[\n{"exec": "x",}]')
    assert "2.json:2: not valid JSON" in SANITIZED.run_expecting_error(*import_command)
    assert not (tmp_path / "campaign.yaml").exists()
    (tmp_path / "machines/2.yaml").write_text((tmp_path / "machines/1.yaml").read_text().replace("board 1", "other"))
    todo_item = SANITIZED.run_json(*import_command)["decisions"][-1]
    assert "will reject" in todo_item and "outlet 1 of switch 'switch-1' is already used" in todo_item


def test_windows_files_are_parsed_and_line_breaks_in_names_are_sanitized(import_command, tmp_path):
    (tmp_path / "machines/1.json").write_text(
        json.dumps([{**GEMM_BENCHMARK, "codename": "a\u2028b\x85c\nd"}], indent=1)
    )
    for file in (tmp_path / "server.yaml", *(tmp_path / "machines").iterdir()):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    result = SANITIZED.run_json(*import_command)
    assert [workload["name"] for workload in result["workloads"]] == ["a___b__c_d", "gemm", "gemm-2"]
    assert "reject" not in " ".join(result["decisions"])
