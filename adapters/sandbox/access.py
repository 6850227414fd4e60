"""Which paths a slot's jobs may read or write. The deepest rule above a path decides."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from germline.adapters.sandbox import survey
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.environment import TOOLCHAIN_ROOTS
from germline.adapters.sandbox.profile import Profile

_SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /sys /nix/store /gnu/store /snap
    /etc/resolv.conf /var/cache/fontconfig /var/lib/texmf /run/nvidia-persistenced
    /opt/cuda* /opt/nvidia /opt/rocm* /opt/amdgpu /opt/intel"""
_PRIVATE_IN_SYSTEM = """/usr/src /etc/environment /etc/profile.d /etc/pip.conf /etc/npmrc
    /etc/gitconfig /etc/uv /etc/systemd /etc/default /etc/apt /etc/secrets /sys/firmware"""
_DEVICES = """/dev/null /dev/zero /dev/full /dev/random /dev/urandom
    /dev/nvidia* /dev/kfd /dev/dri /dev/dxg /dev/accel* /dev/infiniband"""
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "share")
_STRENGTH = {"none": 0, "read": 1, "device": 2, "write": 2}
_TASK_DEPTH, _LIBRARY_DEPTH, _DATA_DEPTH, _PROGRAM_DEPTH = 64, 3, 2, 1


class Access:
    def __init__(
        self,
        config: SandboxConfig,
        profile: Profile,
        env: Mapping[str, str],
        interpreter: Mapping[str, Any],
    ) -> None:
        self.rules: dict[str, str] = {}
        """`none`, `read`, `device` or `write`, by real path."""
        self.links: dict[str, str] = {}
        """The symbolic links on the way to what is granted."""
        self._home = os.path.realpath(Path.home())

        self._grant(_expand(_DEVICES), "device")
        self._grant(_expand(_SYSTEM), "read")
        self._hide([*_expand(_PRIVATE_IN_SYSTEM), *_closed_to_others("/etc")])
        self._hide([self._home, *profile.hide])
        self._follow(interpreter["executable"])
        packages = [path for path in interpreter["path"] if path.endswith("-packages")]
        programs = [*interpreter["prefixes"], *packages, *_toolchains(env)]
        self._open(self._narrowed(programs), "read", _PROGRAM_DEPTH)
        imports = interpreter["path"] if profile.projects else env["PYTHONPATH"].split(os.pathsep)
        projects = [path for path in imports if path and self.of(os.path.realpath(path)) == "none"]
        self._open(self._narrowed(projects), "read", _LIBRARY_DEPTH)
        self._surveys = self._open(profile.read, "read", _TASK_DEPTH)
        self._hide(_dotenv_files_above([Path.cwd(), *profile.read]))
        self._open(config.read, "read", _DATA_DEPTH)
        self._open(config.write, "write", _DATA_DEPTH)

    def of(self, path: str) -> str:
        while path != "/" and path not in self.rules:
            path = os.path.dirname(path)
        return self.rules.get(path, "none")

    def outdated(self) -> bool:
        """Whether something that must be hidden may have appeared, or been replaced."""
        return any(each.outdated() for each in self._surveys)

    def hidden(self) -> set[tuple[str, int]]:
        """With inode numbers, since a file that is saved anew slips out from under its cover."""
        paths = [path for path, access in self.rules.items() if access == "none"]
        return {(path, os.stat(path).st_ino) for path in paths if os.path.exists(path)}

    def mounts(self, scratch: str) -> dict[str, str]:
        """The rules that change anything."""
        rules = {path: kind for path, kind in self.rules.items() if os.path.exists(path)}
        rules[scratch] = "none"
        return {
            path: access
            for path, access in rules.items()
            if access != self.of(os.path.dirname(path))
        }

    def grants(self, scratch: str, areas: Iterable[str]) -> dict[str, str]:
        """The same for Landlock, which cannot deny: it gets each entry around what is withheld."""
        rules = self.mounts(scratch)
        grants: dict[str, str] = {}
        pending = [(path, access) for path, access in rules.items() if access != "none"]
        for path, access in pending:
            weaker = (other for other in rules if _STRENGTH[rules[other]] < _STRENGTH[access])
            if not any(inside(other, path) for other in weaker if other != path):
                grants[path] = access
                continue
            grants[path] = "list"
            pending += [
                (entry.path, access)
                for entry in survey.listing(path)
                if entry.path not in rules and not entry.is_symlink()
            ]
        if not any(inside(path, "/dev/shm") for path in [scratch, *areas, *self.rules]):
            grants["/dev/shm"] = "shared"
        return grants

    def _grant(self, paths: Iterable[str | Path], access: str) -> list[str]:
        granted = [self._follow(path) for path in paths if os.path.exists(path)]
        self.rules |= dict.fromkeys(granted, access)
        return granted

    def _open(self, paths: Iterable[str | Path], access: str, depth: int) -> list[survey.Survey]:
        """Grant folders of the user's, which may have private things in them."""
        roots = filter(os.path.isdir, dict.fromkeys(self._grant(paths, access)))
        hidden = {path for path, rule in self.rules.items() if rule == "none"}
        surveys = [survey.Survey(root, hidden, depth) for root in roots]
        self._hide(path for each in surveys for path in each.private)
        return surveys

    def _hide(self, paths: Iterable[str | Path]) -> None:
        for path in paths:
            real = self._follow(path)
            if self.rules.get(real, "none") == "none":
                self.rules[real] = "none"

    def _follow(self, path: str | Path) -> str:
        """Return the real path, and note the links that lead there."""
        real, parts = "/", list(reversed(Path(path).absolute().parts))
        for _ in range(1000):  # A loop of links leads nowhere.
            if not parts:
                break
            step = os.path.normpath(os.path.join(real, parts.pop())).replace("//", "/")
            if os.path.islink(step):
                self.links[step] = os.readlink(step)
                parts += reversed(Path(self.links[step]).parts)
            else:
                real = step
        return real

    def _narrowed(self, paths: Iterable[str]) -> Iterator[str]:
        """A toolchain installed straight into the home folder does not open all of it."""
        for path in filter(os.path.isabs, paths):
            real = os.path.realpath(path)
            if inside(self._home, real) or real == f"{self._home}/.local":
                yield from (f"{path}/{part}" for part in ("bin", "lib", "lib64", "include"))
            elif real != f"{self._home}/.local/share":
                yield path


def inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _expand(patterns: str) -> list[str]:
    return [path for pattern in patterns.split() for path in glob.glob(pattern)]


def _toolchains(env: Mapping[str, str]) -> Iterator[str]:
    for name, value in env.items():
        if TOOLCHAIN_ROOTS.fullmatch(name):
            yield from value.split(os.pathsep)
    for folder in env.get("PATH", "").split(os.pathsep):
        prefix, name = os.path.split(folder.rstrip("/"))
        if name in ("bin", "sbin", "shims"):  # Any other may be a project, with keys and data.
            yield from (folder, f"{prefix}/pyvenv.cfg")
            yield from (f"{prefix}/{part}" for part in _BESIDE_PROGRAMS)


def _closed_to_others(folder: str) -> Iterator[str]:
    """What only root may read, such as password hashes: root may be who runs us."""
    for entry in survey.listing(folder):
        if entry.is_symlink():
            continue
        if not entry.stat().st_mode & stat.S_IROTH:
            yield entry.path
        elif entry.is_dir():
            yield from _closed_to_others(entry.path)


def _dotenv_files_above(folders: Iterable[Path]) -> Iterator[Path]:
    """A project may itself lie in a system folder."""
    for folder in folders:
        yield from filter(os.path.isfile, (each / ".env" for each in (folder, *folder.parents)))
