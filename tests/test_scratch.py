import os
import signal
import subprocess
import sys
import time

import pytest

from cpc.scratch import scratch_folder

WAITS = "import pathlib, time\ndef score(rows):\n    pathlib.Path('began').touch()\n    time.sleep(60)\n"


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_temporary_copies_go_on_a_hang_up_and_after_a_kill(name, rows, saved, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "waits.py").write_text(WAITS)
    command = [sys.executable, "-m", "cpc", "detect", saved(rows, encoding="utf-16"), "--method", "waits.py"]
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(scratch)}) as running:
        while running.poll() is None and not (tmp_path / "began").exists():
            time.sleep(0.02)
        with scratch_folder():
            assert list(scratch.rglob("copy")), "a running command keeps its files"
        running.send_signal(getattr(signal, name))
    assert bool(list(scratch.iterdir())) == (name == "SIGKILL")
    with scratch_folder():
        pass
    assert not list(scratch.iterdir())
