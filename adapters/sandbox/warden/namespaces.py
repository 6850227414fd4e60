"""Namespaces, and the file system that a job sees.

The view is a skeleton of empty folders with the granted paths mounted on it, each where it is on
the host. The warden is rooted in the view, but its working directory stays at the host's root, so
"." + path names a host path that it can mount for one job. It has one job at a time, and no job
can change a mount, so it makes and removes each job's mounts in its own namespace.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import socket
import struct

from .kernel import call, checked, libc, mount

_NEW_MOUNTS, _NEW_IPC, _NEW_USER = 0x20000, 0x8000000, 0x10000000
_NEW_PIDS, _NEW_NETWORK = 0x20000000, 0x40000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _SLAVE, _DETACH = 32, 0x1000, 0x4000, 0x80000, 2
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_OWN_FDS = "./proc/self/fd"  # Through the host's /proc, since the view's hides the warden.
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "fd/0",
    "/dev/stdout": "fd/1",
    "/dev/stderr": "fd/2",
    "/dev/ptmx": "pts/ptmx",
}


def enter_user_namespace() -> None:
    """Keep the user's ids, gain the right to mount, and make the next child process 1."""
    uid, gid = os.geteuid(), os.getegid()
    call("unshare", _NEW_USER | _NEW_PIDS)
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{uid} {uid} 1")
    _write("/proc/self/gid_map", f"{gid} {gid} 1")


class View:
    def __init__(self, scratch: str, network: bool) -> None:
        """Do all that a kernel or a container may forbid, before anything depends on it."""
        self.skeleton, self.root = f"{scratch}/skeleton", f"{scratch}/root"
        self.private: list[str] = []
        self._temporary_options = ""
        self.job_mounts: list[int] = []
        """Descriptors, since a job may be able to change where a path leads."""
        self._job_mount_points: list[tuple[str, bool]] = []
        call("unshare", _NEW_MOUNTS | _NEW_IPC | (0 if network else _NEW_NETWORK))
        mount("", "/", _SLAVE | _RECURSIVE)
        mount("tmpfs", scratch, _NO_SUID, "tmpfs")
        for path in ("/proc", "/tmp", "/dev/shm", "/dev/pts"):
            os.makedirs(self.skeleton + path)
        os.mkdir(self.root)
        mount(self.skeleton, self.root, _BIND)
        mount("proc", f"{self.root}/proc", _NO_SUID | _NO_DEVICES | _NO_EXEC, "proc")
        mount("devpts", f"{self.root}/dev/pts", _NO_SUID, "devpts", "newinstance,ptmxmode=0666")
        if not network:
            with socket.socket() as probe:
                fcntl.ioctl(probe, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))

    def build(self, rules: dict[str, str], links: dict[str, str], disk_bytes: int) -> None:
        """Mount what every job sees, and move in."""
        for path, access in sorted(rules.items()):
            _make_mount_point(self.skeleton + path, os.path.isdir(path))
            source = self.skeleton + path if access == "none" else path
            mount(source, self.root + path, _BIND | _RECURSIVE)
        for path, target in {**_DEVICE_LINKS, **links}.items():
            if not os.path.lexists(self.skeleton + path):
                os.makedirs(os.path.dirname(self.skeleton + path), exist_ok=True)
                os.symlink(target, self.skeleton + path)
        os.chdir("/")
        os.chroot(self.root)
        if os.geteuid() == 0:  # Root needs no capability to change the kernel's settings.
            for entry in os.scandir("/proc"):
                settable = entry.is_dir() or entry.stat(follow_symlinks=False).st_mode & 0o222
                if settable and not entry.is_symlink() and not entry.name.isdigit():
                    mount(entry.path, entry.path, _BIND)
        for path in _mount_points():
            if path not in ("/proc", "/dev/pts") and _access(rules, path) != "write":
                _make_read_only(path)
        self.private = [path for path in ("/tmp", "/dev/shm") if rules.get(path) != "write"]
        self._in_private = tuple(f"{folder}/" for folder in self.private)
        self._temporary_options = f"size={disk_bytes},nr_inodes={max(disk_bytes >> 14, 1000)}"

    def mount_private_folders(self) -> None:
        """Cover each with an empty one, through which what was mounted there still shows."""
        for folder in self.private:
            covered = os.open(folder, os.O_RDONLY)
            mount("tmpfs", folder, _NO_SUID | _NO_DEVICES, "tmpfs", self._temporary_options)
            self.job_mounts.append(os.open(folder, os.O_PATH))
            for entry in os.scandir(covered):
                path = f"{folder}/{entry.name}"
                if entry.is_symlink():
                    os.symlink(os.readlink(entry.name, dir_fd=covered), path)
                else:
                    _make_mount_point(path, entry.is_dir())
                    mount(f"{_OWN_FDS}/{covered}/{entry.name}", path, _BIND | _RECURSIVE)
            os.close(covered)

    def seal(self) -> None:
        """End the warm-up: drop its temporary files, and put the warden out of sight."""
        self.remove_job()
        mount("tmpfs", "/proc/1", _READ_ONLY, "tmpfs")

    def add_job(self, read: list[str], write: list[str]) -> None:
        paths = sorted(read + write)
        for path in paths:
            self._job_mount_points += _make_mount_point(
                f".{self.skeleton}{path}", os.access(f".{path}/", os.F_OK)
            )
        self.mount_private_folders()
        for path in paths:
            mount("." + path, path, _BIND)
            if not path.startswith(self._in_private):  # Those go with the private folder.
                self.job_mounts.append(os.open(path, os.O_PATH))
            if path not in write:
                _make_read_only(path)

    def remove_job(self) -> None:
        """Leave no mount, private file or IPC object of it."""
        while self.job_mounts:
            fd = self.job_mounts.pop()
            try:
                checked(libc.umount2(f"{_OWN_FDS}/{fd}".encode(), _DETACH), "umount")
            except OSError as error:
                if error.errno != errno.EINVAL:  # It went when the host deleted its mount point.
                    raise
            os.close(fd)
        while self._job_mount_points:
            path, folder = self._job_mount_points.pop()
            (os.rmdir if folder else os.unlink)(path)
        checked(libc.unshare(_NEW_IPC), "unshare")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _make_mount_point(path: str, folder: bool) -> list[tuple[str, bool]]:
    """Return what had to be made, outermost first, and whether each is a folder."""
    if os.access(path, os.F_OK):
        return []
    made = _make_mount_point(path.rpartition("/")[0], True)
    (os.mkdir if folder else os.mknod)(path)
    return [*made, (path, folder)]


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split(b" ")[4] for line in file]
    paths = [re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), each) for each in escaped]
    return [os.fsdecode(path) for path in paths]


def _access(rules: dict[str, str], path: str) -> str:
    while path and path not in rules:
        path = path.rpartition("/")[0]
    return rules.get(path, "none")


def _make_read_only(path: str) -> None:
    try:
        locked = os.statvfs(path).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
    except OSError:
        return  # It is covered by another mount, or closed to this user anyway.
    try:
        mount("", path, _REMOUNT | _BIND | _READ_ONLY | locked)
    except OSError:
        if not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise
