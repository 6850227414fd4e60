"""The base of algorithms that evolve one instruction file."""

from collections.abc import Set
from functools import cached_property
from typing import ClassVar

from germline.evolve.algorithms.base import TaskAlgorithm
from germline.evolve.algorithms.replies import text_in
from germline.evolve.edits import EditError, as_text, regions
from germline.evolve.errors import SetupError
from germline.evolve.text import first_line
from germline.store import Snapshot


def file_text(snapshot: Snapshot, path: str) -> str:
    """A text file's content. One that is absent reads as empty."""
    file = snapshot.files.get(path)
    return file.content.decode(errors="replace") if file else ""


class InstructionAlgorithm(TaskAlgorithm):
    """The instruction is the file's text or, if it has an EVOLVE-BLOCK, the text in that."""

    evolve_scope: ClassVar[Set[str]] = {"prompt"}
    observation_scope: ClassVar[Set[str]] = {"prompt"}

    def require_instruction(self) -> None:
        """Refuse to start unless there is one instruction to evolve."""
        path = self.instruction_file
        if self.start.access(path) != "rw":
            components = " or ".join(sorted(self.evolve_scope))
            raise SetupError(f"the instruction file {path} is no editable part of {components}")
        file = self.start.files.get(path)
        if file and (file.is_link or as_text(file.content) is None):
            raise SetupError(f"the instruction file {path} is not a UTF-8 text file")
        try:
            if len(regions(file_text(self.start, path))) > 1:
                raise SetupError(f"the instruction file {path} has more than one EVOLVE-BLOCK")
        except EditError as error:
            raise SetupError(f"{path}, {error}") from None

    @cached_property
    def instruction_file(self) -> str:
        if self.target.instruction_file:
            return self.target.instruction_file
        paths = sorted(self.read(self.start, "rw"))
        if len(paths) != 1:
            raise SetupError(
                f"{type(self).__name__} evolves one instruction file, but the target names none "
                f"and its editable text files are: {', '.join(paths) or 'none'}"
            )
        return paths[0]

    def instruction(self, snapshot: Snapshot) -> str:
        return self._parts(snapshot)[1]

    def with_instruction(self, parent: Snapshot, text: str) -> Snapshot:
        """Draft the parent with another instruction."""
        before, _, after = self._parts(parent)
        original = self.instruction(self.start)
        # The start's own spacing must not make its text look new.
        text = original if text.strip() == original.strip() else text.removesuffix("\n") + "\n"
        return self.draft(parent, {self.instruction_file: before + text + after})

    async def rewrite(self, parent: Snapshot, prompt: str) -> Snapshot:
        """Draft the parent with the `<instruction>` block of the worker's reply."""
        return self.with_instruction(parent, text_in(await self.ask(prompt), "instruction"))

    def subject(self, draft: Snapshot) -> str:
        """A commit's subject: how its instruction begins."""
        return first_line(self.instruction(draft), 72)

    def _parts(self, snapshot: Snapshot) -> tuple[str, str, str]:
        text = file_text(snapshot, self.instruction_file)
        if not (marked := regions(text)):
            return "", text, ""
        lines, region = text.split("\n"), marked[0]
        before, inside = lines[: region.start], lines[region.start : region.stop]
        return ("\n".join([*before, ""]), "\n".join([*inside, ""]), "\n".join(lines[region.stop :]))
