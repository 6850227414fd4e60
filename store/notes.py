"""The readable form of a candidate's note."""

import io
from typing import Any

import yaml


class _Dumper(yaml.CSafeDumper):
    """Keeps each value on one line, so that text cannot pose as another key in `git log`."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        text = data.encode(errors="replace").decode()
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def render_note(fields: dict[str, Any]) -> bytes:
    dumper = _Dumper(io.StringIO(), default_flow_style=True, sort_keys=False)
    document = dumper.represent_mapping("tag:yaml.org,2002:map", fields, flow_style=False)
    text: str = yaml.serialize(document, Dumper=_Dumper, width=1 << 30, allow_unicode=True)
    return text.encode()
