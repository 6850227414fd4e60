"""Running the auxiliary evaluators that a model wrote.

Their figures reach prompts, so they see the candidate and nothing else: not the task folder,
where the answers may be, nor the primary evaluator's results, and never the network.
"""

import os
from pathlib import Path

from germline.adapters.config import Config
from germline.adapters.evaluation.auxiliary import Reading, take_reading
from germline.adapters.sandbox.command import Command
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.sandbox import Sandbox
from germline.store import Snapshot, Store, folders


def path_of(name: str) -> str:
    return f"auxiliary/{name}.py"


def evaluators_in(work: Snapshot | None) -> dict[str, str]:
    """Their sources, by name."""
    files = work.files.items() if work else ()
    return {Path(path).stem: file.content.decode() for path, file in files if path.endswith(".py")}


class Instruments:
    def __init__(self, store: Store, config: Config, timeout: float) -> None:
        self.program = config.evaluator.program
        self._scratch = store.working_dir / "results"
        self._timeout = timeout
        self.sandbox = Sandbox(
            config.sandbox.model_copy(
                update={"read": [], "write": [], "env": [], "network": False}
            ),
            Profile.target(hide=[store.path, store.working_dir]),
            slots=config.workers,
            python=config.evaluator.python,
        )

    async def read(self, name: str, source: str, snapshot: Snapshot) -> Reading:
        folder = self._scratch / os.urandom(8).hex()
        script = folder / "script" / f"auxiliary_{name}.py"  # So that it shadows no library.
        script.parent.mkdir(parents=True)
        try:
            script.write_text(source, encoding="utf-8")
            with snapshot.check_out() as checkout:
                command = Command((), checkout, self._timeout, [script.parent], [checkout])
                program, results = checkout / (self.program or ""), folder / "results"
                return await take_reading(self.sandbox, name, script, program, command, results)
        finally:
            folders.remove(folder)
