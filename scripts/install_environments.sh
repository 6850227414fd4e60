#!/usr/bin/env bash
# Installs what the tests marked `environments` need, from the package registries alone.
#
#   scripts/install_environments.sh [harbor] [containers] [clis]      (by default, all three)
#
# It all goes into $GERMLINE_ENVIRONMENTS, apart from Debian's packages. tau2 is in no registry:
# docs/environments.md says how to supply it.
set -euo pipefail

root=${GERMLINE_ENVIRONMENTS:-$HOME/.cache/germline-environments}
mkdir -p "$root"
root=$(cd "$root" && pwd)

need() {
    command -v "$1" >/dev/null || { echo "$0: $1 is needed, but is not on PATH" >&2; exit 1; }
}

harbor() {
    need uv
    if [ ! -x "$root/harbor/bin/python" ]; then
        # uv would otherwise fetch an interpreter from outside the registries.
        uv venv --quiet --no-project --no-python-downloads --python 3.15 "$root/harbor"
    fi
    uv pip install --quiet --compile-bytecode --python "$root/harbor" \
        'harbor>=0.26,<0.27' 'podman-compose>=1.5,<2'
}

# A podman with settings and storage of its own, and one image: bash and BusyBox.
containers() {
    local packages=(podman runc bash-static busybox-static) own=$root/containers files
    need apt-get
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
        local as_root=()
        [ "$(id -u)" = 0 ] || as_root=(sudo)
        "${as_root[@]}" apt-get update --quiet
        "${as_root[@]}" apt-get install --quiet --yes --no-install-recommends "${packages[@]}"
    fi
    mkdir -p "$own"
    # These settings let it run inside another container.
    cat >"$own/containers.conf" <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
END
    cat >"$own/storage.conf" <<END
[storage]
driver = "vfs"
graphroot = "$own/storage"
rootless_storage_path = "$own/storage"
runroot = "/tmp/germline-containers-$(cksum <<<"$own" | cut -d ' ' -f 1)"
END
    files=$(mktemp -d)
    chmod 755 "$files"
    mkdir -p "$files"/{app,bin,etc,root} && mkdir -m 1777 "$files/tmp"
    echo 'root:x:0:0:root:/root:/bin/bash' >"$files/etc/passwd"
    echo 'root:x:0:' >"$files/etc/group"
    cp /bin/bash-static "$files/bin/bash"
    cp /bin/busybox "$files/bin/busybox"
    for name in $(/bin/busybox --list); do
        [ -e "$files/bin/$name" ] || ln -s busybox "$files/bin/$name"
    done
    tar -C "$files" --owner=0 --group=0 -cf "$own/rootfs.tar" .
    rm -r "$files"
    CONTAINERS_CONF=$own/containers.conf CONTAINERS_STORAGE_CONF=$own/storage.conf \
        podman import --quiet --change 'ENV PATH=/bin' "$own/rootfs.tar" localhost/germline-shell >/dev/null
}

clis() {
    need npm
    npm install --silent --prefix "$root/clis" @anthropic-ai/claude-code @openai/codex
}

[ $# -gt 0 ] || set -- harbor containers clis
for part in "$@"; do
    case $part in
        harbor | containers | clis) "$part" ;;
        *) echo "$0: there is no part named $part; choose from harbor, containers, clis" >&2; exit 2 ;;
    esac
    echo "Installed $part in $root"
done
