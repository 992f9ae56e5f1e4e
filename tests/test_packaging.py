import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_the_wheel_has_every_source_file_and_all_under_ltr(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    packed = {name for name in zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist() if ".dist-info" not in name}
    sources = {
        f"ltr/{path.relative_to(ROOT).as_posix().removeprefix('ltr/')}"
        for folder in ("ltr", "features", "training", "serving")
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert packed == sources | {
        f"ltr/demo/pages/{page.relative_to(ROOT / 'docs')}" for page in ROOT.glob("docs/**/*.md")
    }


@pytest.mark.parametrize("module", ["features.registry", "training", "serving"])
def test_a_checkout_has_no_second_copy_of_a_package(module):
    done = subprocess.run([sys.executable, "-c", f"import {module}"], cwd=ROOT, capture_output=True, text=True)
    assert f"Import this package as ltr.{module.split('.')[0]}" in done.stderr


def test_onnx_runtime_keeps_no_device_id_or_usage_events(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", "import ltr.neural.network"], env=home, check=True)
    assert list(tmp_path.rglob("*onnxruntime*")) == []
