"""The environment that confined code starts with: toolchains' settings, and no keys."""

import os
import re
import site
from collections.abc import Sequence
from pathlib import Path

from germline.adapters.sandbox.config import SandboxConfig

TOOLCHAIN_ROOTS = re.compile(
    r"(CUDA|CUDNN|ROCM|HIP|MKL|JAVA|RUSTUP|R|MPI|DOTNET|PYENV)_?(HOME|PATH|ROOT)|GOROOT|CONDA_PREFIX"
    r"|(LD_)?LIBRARY_PATH|CPATH|(C|CPLUS)_INCLUDE_PATH|PKG_CONFIG_PATH|NODE_PATH|R_LIBS(_USER)?"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
)
"""Variables that name folders, which become readable."""
_SETTINGS = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|VIRTUAL_ENV|PYENV_VERSION|RUSTUP_TOOLCHAIN"
    r"|CC|CXX|FC|(C|CXX|CPP|F|LD|RUST)FLAGS|PYTHON(HASHSEED|UTF8|WARNINGS|NOUSERSITE|HOME)"
    r"|(CUDA|NVIDIA|NCCL|CUBLAS|HIP|ROCR|HSA|OMP|KMP|MKL|OPENBLAS|NUMEXPR|XLA|JAX|TORCH|PYTORCH)_\w+"
    r"|\w+_NUM_THREADS"
)
SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_PROXIES = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)


def environment(config: SandboxConfig, projects: bool, modules: Sequence[Path]) -> dict[str, str]:
    """`modules` come first on Python's import path."""
    env = {name: value for name, value in os.environ.items() if _passes(name, value, config)}
    for name, folder in (("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv")):
        if (Path.home() / folder).is_dir():  # Their launchers would look in the private home.
            env.setdefault(name, str(Path.home() / folder))
    inherited = os.environ.get("PYTHONPATH", "") if projects or "PYTHONPATH" in env else ""
    imports = [*map(str, modules), *filter(None, inherited.split(os.pathsep))]
    return env | {
        "HOME": str(Path.home()),
        "GIT_CONFIG_NOSYSTEM": "1",  # That file is hidden, as it may hold a token.
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, imports)),
        "PYTHONUSERBASE": site.getuserbase(),
        # Cached bytecode is trusted by size and second, which two candidates can share.
        "PYTHONDONTWRITEBYTECODE": "1",
        # What a job printed before it was killed is often the only clue.
        "PYTHONUNBUFFERED": "1",
    }


def _passes(name: str, value: str, config: SandboxConfig) -> bool:
    if name in config.env:
        return True
    if _PROXIES.fullmatch(name):
        return (config.network or not config.enabled) and "@" not in value
    known = _SETTINGS.fullmatch(name) or TOOLCHAIN_ROOTS.fullmatch(name)
    return bool(known) and not SECRET_NAME.search(name)
