"""The settings that a ShinkaEvolve or OpenEvolve task folder brings with it."""

from pathlib import Path

from germline.adapters.peers.openevolve_config import openevolve_settings
from germline.adapters.peers.shinka_config import shinka_settings
from germline.adapters.peers.translation import PeerSettings

__all__ = ["PeerSettings", "peer_settings"]


def peer_settings(folder: Path, config_file: Path | None = None) -> PeerSettings | None:
    """Translate the folder's configuration, or return None if it holds none of a peer's.

    `config_file` chooses among several. Paths in the result are absolute.
    """
    folder = folder.absolute()
    return openevolve_settings(folder, config_file) or shinka_settings(folder, config_file)
