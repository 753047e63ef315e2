import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
NOT_INSTALLED = {"benchmarks", "build", "scripts", "tests"}


def test_the_wheel_holds_every_folder(needs, tmp_path):
    needs("uv")
    folders = {path.parent.name for path in ROOT.glob("[!.]*/*.py")} - NOT_INSTALLED
    for name in folders:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {f"speakerd/{path.relative_to(tmp_path)}" for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE", "py.typed", "__init__.py"):
        shutil.copy(ROOT / name, tmp_path)
    build = [
        "uv",
        "build",
        "--quiet",
        "--wheel",
        "--offline",
        "--no-build-isolation",
        "--python",
        sys.executable,
    ]
    subprocess.run(build, cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("speakerd/")} == wanted | {
            "speakerd/py.typed",
            "speakerd/__init__.py",
        }


def test_a_daemon_starts_without_the_heavy_libraries():
    program = "import sys, speakerd.cli.daemon.run; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-P", "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {
        "sklearn",
        "scipy",
        "matplotlib",
        "sounddevice",
        "amqtt",
        "av",
        "psycopg",
        "websockets",
    } & set(loaded.split())
