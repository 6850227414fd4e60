"""When the suite runs as root, the guards and limits run again as a user with no rights."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

NOBODY = 65534
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def interpreter_for_nobody(env):
    """Root's own interpreter may lie in root's home."""
    system = shutil.which(f"python{sysconfig.get_python_version()}", path=os.defpath)
    for python in filter(None, (sys.executable, os.path.realpath(sys.executable), system)):
        probe = [python, "-c", "import pytest, germline.adapters.evaluation.pool"]
        try:
            if subprocess.run(probe, env=env, capture_output=True, **AS_NOBODY).returncode == 0:
                return python
        except PermissionError:
            pass
    pytest.skip("no interpreter with this project's libraries is open to other users")


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already ran without privileges")
def test_guards_and_limits_hold_for_an_ordinary_user():
    here, standard = Path(__file__).parent, sysconfig.get_path("stdlib")
    libraries = [path for path in sys.path if "-packages" in path or standard not in path]
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        env = {"PATH": os.defpath, "HOME": home, "PYTHONPATH": os.pathsep.join(libraries)}
        argv = [interpreter_for_nobody(env), "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        argv += [f"--basetemp={home}/tests", here / "test_guards.py", here / "test_limits.py"]
        argv += ["-k", "not unconfined and not landlock-2"]
        done = subprocess.run(argv, env=env, cwd=home, capture_output=True, text=True, **AS_NOBODY)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert " passed" in done.stdout
