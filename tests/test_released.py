"""What users stored with an earlier release opens whole. Each archive is a run that it made."""

import json
import tarfile

import numpy as np
import pytest

from tests.helpers import ROOT, contents, exported, hpcuq, read_h5, summary, write


@pytest.mark.parametrize(
    "archive", sorted((ROOT / "tests/released").glob("*.tar.gz")), ids=lambda p: p.name
)
def test_a_released_run_opens_and_grows(archive, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    run, old = tmp_path / "run", json.loads((tmp_path / "run/summary.json").read_text())
    stored = contents(run / "samples") | contents(run / "surrogates")
    (run / "report.html").touch()
    assert "Complete" in hpcuq("status", run)

    hpcuq("report", run)
    assert summary(run)["failure"][0]["interval"] == pytest.approx(old["failure"][0]["interval"])
    assert summary(run)["surrogate"]["r2"] == pytest.approx(old["surrogate"]["r2"], abs=1e-4)
    before = exported(run)
    hpcuq("predict", run, run.with_suffix(".h5"), tmp_path / "predicted.h5")
    assert read_h5(tmp_path / "predicted.h5")["mean"].shape[0] == old["samples"]

    source = (run / "record/study.toml").read_text()
    study = write(tmp_path, source, (f"samples = {old['samples']}", "samples = 70"))
    hpcuq("solve", study, "--out", run)
    hpcuq("solve", study, "--out", tmp_path / "fresh")
    assert np.array_equal(exported(run)["zz"][: old["samples"]], before["zz"])
    assert exported(run)["zz"] == pytest.approx(exported(tmp_path / "fresh")["zz"], rel=1e-5)
    assert all(path.read_bytes() == content for path, content in stored.items())
