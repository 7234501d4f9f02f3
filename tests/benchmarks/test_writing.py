import pytest

from benchmarks import writing


def test_a_miss_fails_the_benchmark_after_its_report_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "ROOT", tmp_path)
    (tmp_path / "reports").mkdir()
    writing.write_report("good", "Good", writing.verdict(True))
    with pytest.raises(SystemExit, match="1 target missed"):
        writing.write_report("bad", "Bad", writing.verdict(True), writing.verdict(False))
    assert "MISSED" in (tmp_path / "reports/bad.md").read_text()
