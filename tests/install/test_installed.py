"""What `cmake --install` puts beside the programs: units, man pages and completion."""

import os
import re
import subprocess

import pytest

from tests.support.programs import RELEASE, ROOT

PROGRAMS = ("beamrig", "beamrigd", "beamrig-dut")


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert result.returncode == 0 and not result.stderr, result
    return result.stdout


def install_to_prefix(prefix, **env):
    run_command("cmake", "--install", ROOT / "build", "--prefix", prefix, env={**os.environ, **env})


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    install_to_prefix(directory)
    return directory


def list_commands(program):
    return re.findall(r"^  ([a-z]+) ", RELEASE.check_output(program, "--help"), re.MULTILINE)


def find_started_programs(units):
    text = "".join(unit.read_text() for unit in units.iterdir())
    return set(re.findall(r"^Exec\w+=(\S+)", text, re.MULTILINE))


def test_units_name_programs_in_the_installation_prefix(prefix, tmp_path):
    assert find_started_programs(prefix / "lib/systemd/system") == {
        str(prefix / "bin" / program) for program in PROGRAMS
    }
    install_to_prefix("/usr", DESTDIR=str(tmp_path))
    assert find_started_programs(tmp_path / "usr/lib/systemd/system") == {f"/usr/bin/{program}" for program in PROGRAMS}


def test_units_pass_systemd_analyze(prefix):
    env = {**os.environ, "MANPATH": str(prefix / "share/man")}
    units = list((prefix / "lib/systemd/system").iterdir())
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, env=env)
    assert len(units) == 2 and result.returncode == 0 and "beamrig" not in result.stdout + result.stderr, result


def test_sysusers_file_creates_the_user_of_the_daemon_unit(prefix, tmp_path):
    (tmp_path / "etc").mkdir()
    subprocess.run(["systemd-sysusers", "--root", tmp_path, prefix / "lib/sysusers.d/beamrig.conf"], check=True)
    name, _, _, _, _, home, _ = (tmp_path / "etc/passwd").read_text().split(":")
    unit = (prefix / "lib/systemd/system/beamrigd.service").read_text()
    assert f"\nUser={name}\n" in unit and f"\nWorkingDirectory={home}\n" in unit


@pytest.mark.parametrize("program", PROGRAMS)
def test_man_page_contains_every_help_line(prefix, program):
    env = {**os.environ, "MANWIDTH": "2000", "LC_ALL": "C.UTF-8"}
    page = " ".join(run_command("man", "--warnings", "--manpath", prefix / "share/man", program, env=env).split())
    helps = [RELEASE.check_output(program, command, "--help") for command in list_commands(program)]
    for line in "".join(helps or [RELEASE.check_output(program, "--help")]).splitlines():
        assert " ".join(line.removeprefix("Usage:").split()) in page.replace("’", "'")


@pytest.mark.parametrize("program", ["beamrig", "beamrig-dut"])
def test_completion_lists_every_command_and_option(program):
    def get_completions(*words):
        return [line.split("\t")[0] for line in RELEASE.check_output(program, "--complete", *words).splitlines()]

    assert get_completions("") == list_commands(program) and len(get_completions("")) > 10
    for command in list_commands(program):
        options = re.findall(r"^  (--\S+)", RELEASE.check_output(program, command, "--help"), re.MULTILINE)
        assert get_completions(command, "-") == [*options, "--help"]


def build_bash_command(prefix, line):
    """Call the completion function as readline does. With no completions, bash completes a file name."""
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _beamrig "$1"; echo "${COMPREPLY[@]}"'
    return "bash", "-c", script, prefix / "share/bash-completion/completions" / line.split()[0], *line.split(" ")


def build_fish_command(prefix, line):
    script = "set fish_complete_path $argv[1]; complete -C $argv[2] | cut -f1"
    return "fish", "--no-config", "-c", script, prefix / "share/fish/vendor_completions.d", line


@pytest.mark.parametrize("build_command", [build_bash_command, build_fish_command])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("beamrig re", "reload report resume"),
        ("beamrig fit --conf", "--confidence"),
        ("beamrig fit --format la", "latex"),
        ("beamrig fit --db ", ""),
        ("beamrig import ", "counts logs positions radiation-setup"),
        ("beamrig import counts ", ""),
        ("beamrig power board-a ", "cycle off on"),
        ("beamrig stop ", ""),
        ("beamrig nonsense ", ""),
        ("beamrigd --ho", "--hold"),
        ("beamrigd ", ""),
        ("beamrig-dut golden --device ", "cpu cuda"),
    ],
)
def test_shell_completion_returns_expected_words(prefix, tmp_path, build_command, line, expected):
    (empty := tmp_path / "empty").mkdir()
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    assert sorted(run_command(*build_command(prefix, line), cwd=empty, env=env).split()) == expected.split()
    assert not list(empty.iterdir())


def test_debian_changelog_version_matches_program_version():
    version = RELEASE.check_output("beamrig", "--version").split()[1]
    assert (ROOT / "debian/changelog").read_text().startswith(f"beamrig ({version}) ")
