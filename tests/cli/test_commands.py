import inspect
import shutil
import subprocess
import sys

import pytest
import typer

import cpc
from cpc.api.inputs import InputOptions
from cpc.cli import app
from tests.worlds import ROOT, cpc_json, run_cpc


def test_the_main_job(dunning):
    result = cpc_json("detect", dunning, "--top", "1")
    assert (
        result["suspects"][0] | {"rank": 1, "kind": "merchant", "merchant": "0", "name": None, "alert": True}
        == result["suspects"][0]
    )
    assert (result["format_version"], list(result["run"])) == (1, ["version", "engine", "settings", "seed"])
    assert "Card data leaked at merchant 0 from 2014-01-15 to 2014-01-17" in run_cpc("detect", dunning).stdout


def test_a_detector_needs_no_truth(dunning, tmp_path):
    shutil.copytree(dunning / "transactions", tmp_path / "rows")
    assert cpc.detect(tmp_path / "rows").suspects.equals(cpc.detect(dunning).suspects)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("detect --help", "--fraud-reports"),
        ("scenarios", "many-breaches"),
        ("scenarios issuer --complete", "favouritism"),
        ("queue {world}", "merchant 0"),
        ("profile {world} --out {tmp}/profile.json", "transactions per card"),
        ("screen dunning no-breach --method count --worlds 1 --set consumers.count=200", "llr-told*"),
        ("replay dunning --policy greedy --worlds 1 --every 45 --set consumers.count=200", "oracle"),
    ],
)
def test_each_command_prints_for_people(arguments, words, dunning, tmp_path):
    done = run_cpc(*arguments.format(world=dunning, tmp=tmp_path).split())
    assert (done.returncode, words in done.stdout, "\x1b" in done.stdout + done.stderr) == (0, True, False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("detect missing.csv --out {tmp}/out", "missing.csv: no such file"),
        ("detect {world} --method lrr", "Did you mean 'llr'"),
        ("detect {world} --card nope --out {tmp}/out", "no column 'nope'"),
        ("detect {world} --exploit-start 2014-02-01 --exploit-end 2014-01-01", "in order"),
        ("detect {world} --method llr --exploit-start 2030-01-01 --exploit-end 2030-02-01", "runs from 2014"),
        ("detect {world} --as-of 1/2/2014", "YYYY-MM-DD"),
        ("detect {world} --memory-limit lots", "--memory-limit"),
        ("detect {world} --out {world}", "holds a simulated world"),
        ("simulate duning --out {tmp}/out", "Did you mean 'dunning'"),
        ("simulate dunning --out {tmp}/out --set consumers.daily_rate=-1", "daily_rate is -1"),
        ("simulate dunning --out {tmp}/out --format xml", "--format"),
        ("screen dunning --worlds 0", "--worlds"),
        ("replay dunning --policy tomson", "Did you mean 'thompson'"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(arguments, words, dunning, tmp_path):
    done = run_cpc(*arguments.format(world=dunning, tmp=tmp_path).split())
    assert (done.returncode, done.stdout, done.stderr.count("Error"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert words in done.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, cpc.cli; print({'numpy', 'polars', 'duckdb', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_commands_and_functions_agree_on_options_and_defaults():
    for name, command in typer.main.get_command(app).commands.items():
        function = inspect.signature(getattr(cpc, name)).parameters
        for option in command.params:
            if option.name in function and option.default is not None:
                assert option.default == function[option.name].default, (name, option.name)
        if "card" in {option.name for option in command.params}:
            assert set(InputOptions.__annotations__) <= {option.name for option in command.params}


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    code = (
        "import cpc, cpc.report.page as page; page._templates().get_template('detect.html'); "
        "print(cpc.__file__, cpc.scenarios('dunning').text)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    assert shown.startswith(str(tmp_path)) and "merchant_id = 0" in shown
