"""`ctlmeta demo`."""

from typer.testing import CliRunner

from ctlmeta_cli.main import app


def test_the_demo_prints_both_methods_beside_baselines_and_writes_their_reports(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path / "new")])
    assert result.exit_code == 0
    assert result.stdout.count("Verdict:") == 2
    for words in ("simulated", "surrogate index", "diabetes", "population with context"):
        assert words in result.stdout
    pages = {name: (tmp_path / "new" / f"{name}.html").read_text(encoding="utf-8") for name in ("zeroshot", "ctl")}
    for words in ("simulated", 'alt="groups"', 'alt="checks"', 'alt="tasks"', 'alt="embeddings"'):
        assert words in pages["zeroshot"]
    assert 'alt="calibration: progression"' in pages["ctl"]
