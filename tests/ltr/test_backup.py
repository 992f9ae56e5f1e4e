from ltr.backup import back_up


def test_a_backup_has_the_feature_modules_that_are_files(make_workspace, configure, tmp_path):
    root = make_workspace(["red lamp"]).root
    (root / "extra").mkdir()
    files = ["extra/fresh.py", "margin.py"]
    for path in [*(root / name for name in files), tmp_path / "outside.py"]:
        path.write_text("# features")
    modules = ["extra/fresh.py", "margin", "an.installed.module", str(tmp_path / "outside.py")]
    left_out = back_up(configure(root, training={"feature_modules": modules}), tmp_path / "copy")
    copied = sorted(str(path.relative_to(tmp_path / "copy")) for path in (tmp_path / "copy").rglob("*.py"))
    assert (copied, left_out) == (files, [str(tmp_path / "outside.py")])
