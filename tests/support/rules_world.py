"""A world for testing algorithms: each task needs one rule, and is solved if a file states it."""

import json
import re
import zlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from germline.evolve import journal
from germline.evolve.agent import Agent
from germline.evolve.benchmark import Benchmark
from germline.evolve.candidates import read_candidates
from germline.evolve.driver import drive
from germline.evolve.results import Task, Trajectory, Usage
from germline.evolve.rollouts import Rollouts
from germline.evolve.run import Run
from germline.evolve.settings import RunSettings
from germline.evolve.target import Target
from germline.store import Store

RULES = [f"rule-{letter}" for letter in "abcdef"]
PROMPT, SKILL, CODE = "prompts/system.md", "skills/general.md", "src/tool.py"
HARNESS = {
    "components.yaml": "prompt: [prompts/*.md]\nskill: [skills/**]\ncode: [src/**]\n",
    PROMPT: "Be helpful.\n",
    SKILL: "# Skills\n",
    CODE: "TOOL = 1\n",
}


def rules_in(text):
    return sorted(set(re.findall(r"rule-[a-z]", text)))


def block(text, tag="instruction"):
    return f"A draft: <{tag}>not this</{tag}>\nAnd the answer:\n<{tag}>\n{text}\n</{tag}>"


def manifest(*paths, **impact):
    changes = [{"path": path, **impact} for path in paths]
    words = {"failure_evidence": [], "root_cause": "A rule is missing", "targeted_fix": "Add it"}
    return json.dumps({**words, "changes": changes})


def fenced(prompt):
    return re.findall(r"^```\w*\n(.*?)^```$", prompt, re.MULTILINE | re.DOTALL)


def lesson(prompt):
    """One rule that the prompt's feedback names and its files lack. With no feedback, a guess."""
    known = rules_in("".join(fenced(prompt)))
    missing = [rule for rule in rules_in(prompt) if rule not in known]
    return missing[0] if missing else RULES[zlib.crc32(prompt.encode()) % len(RULES)]


def coach(prompt, directory=None):
    """A worker for every algorithm, whose reply depends on nothing but the prompt."""
    rule = lesson(prompt)
    text = " ".join(["Follow", *rules_in("".join(fenced(prompt)) + rule)])
    if directory:
        with (directory / PROMPT).open("a") as file:
            file.write(f"Follow {rule}\n")
        return manifest(PROMPT)
    if '{"edits"' in prompt:
        return json.dumps({"edits": [{"file": SKILL, "op": "append", "text": f"Follow {rule}"}]})
    if '{"diagnosis"' in prompt:
        return json.dumps({"diagnosis": f"Follow {rule}", "tags": {"b1": "helpful"}})
    if '{"additions"' in prompt:
        return json.dumps({"additions": [{"section": "strategies", "content": f"Follow {rule}"}]})
    if tag := re.search(r"between <(\w+)> and", prompt):
        return block(text, tag[1])
    return f"{PROMPT}\n```\n{text}\n```"


def in_turn(*replies):
    """These replies in order, and then the last for ever."""
    queue = list(replies)

    def reply(*request):
        answer = queue.pop(0) if len(queue) > 1 else queue[0]
        return answer(*request) if callable(answer) else answer

    return reply


def knows_the_rule(text, task):
    return float(task.ground_truth in text)


class Rules(Benchmark):
    name, primary_metric = "rules", "score"

    def __init__(self, sizes, env):
        super().__init__({"splits": sizes})
        self.sizes, self.env = sizes, env

    def _iter_tasks(self):
        for split, size in self.sizes.items():
            for n in range(size):
                name, rule = f"{split}-{n}", RULES[n % len(RULES)]
                yield Task(task_id=name, question=f"{name}?", ground_truth=rule, env=self.env)

    def _split_of(self, task):
        return task.task_id.partition("-")[0]

    def grade(self, trajectory):
        return {"score": float(trajectory.output)}


@cache
def rules(train, dev, env):
    return Rules({"train": train, "dev": dev, "test": 2}, dict(env)).load()


class Solver(Agent):
    fingerprint = "solver"

    def __init__(self, world):
        super().__init__(folder=world.folder / "harness")
        self.world, self.texts = world, {}

    async def _run(self, request):
        if (text := self.texts.get(request.snapshot.id)) is None:
            text = "".join(request.read(path) for path in sorted(request.snapshot.files))
            self.texts[request.snapshot.id] = text
        self.world.rollouts.append((request.snapshot.generation, request.task))
        usage = Usage(calls=1, cost=self.world.price) if self.world.price else Usage()
        return Trajectory(output=str(self.world.score(text, request.task)), usage=usage)


class Worker(Agent):
    def __init__(self, world):
        super().__init__("scripted")
        self.world, self.can_edit = world, world.can_edit

    async def _run(self, request):
        prompt = f"{request.system}\n{request.prompt}"
        self.world.prompts.append(prompt)
        directory = [request.working_dir] if request.working_dir else []
        return Trajectory(output=self.world.reply(prompt, *directory), usage=Usage(calls=1))


@dataclass
class World:
    """Calling `evolve` again resumes the run."""

    folder: Path
    algorithm: type
    reply: object = coach
    score: object = knows_the_rule
    train: int = 6
    dev: int = 6
    files: dict = field(default_factory=dict)
    """Replaces the harness's. None leaves one out."""
    env: dict = field(default_factory=dict)
    can_edit: bool = True
    instruction_file: str | None = PROMPT
    version: str = ""
    price: float = 0.0
    """Of a rollout, in dollars."""
    prompts: list = field(default_factory=list)
    rollouts: list = field(default_factory=list)

    def target(self, store):
        for path, text in (HARNESS | self.files).items():
            if text is not None:
                (self.folder / "harness" / path).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / "harness" / path).write_bytes(text.encode())
        benchmark, agent = rules(self.train, self.dev, (*self.env.items(),)), Solver(self)
        executor = Rollouts(agent, benchmark, slots=4, timeout=60, version=self.version)
        return Target(agent.attach(store), executor, self.instruction_file), benchmark

    async def evolve(self, settings=None, **params):
        path = self.folder / "run"
        with Store.open(path) if path.exists() else Store.init(path) as store:
            store.secrets.add("a-made-up-credential")
            target, benchmark = self.target(store)
            run = Run(store, RunSettings(**settings or {}))
            workers = [Worker(self)] if self.reply else []
            algorithm = self.algorithm(run, target, workers, benchmark, params)
            self.train_ids = [task.task_id for task in algorithm.train]
            try:
                self.summary = await drive(algorithm)
            finally:
                self._remember(store, algorithm)
        return self

    def _remember(self, store, algorithm):
        self.state, self.candidates = algorithm.state, list(read_candidates(store))
        self.versions = [
            {path: file.content.decode() for path, file in store.get(n).files.items()}
            for n in range(len(self.candidates))
        ]
        self.members = {name: each.generation for name, each in store.population.items()}
        self.best = store.best and store.best.generation
        records = store.records.scan(journal.KIND)
        self.refusals = [record["reason"] for key, record in records if "refusal" in key]

    def texts(self, path=PROMPT):
        return [version.get(path) for version in self.versions]

    def ran(self, split, generation=None):
        """The ids of the tasks of a split that were attempted, in order."""
        return [
            task.task_id
            for ran_as, task in self.rollouts
            if task.task_id.startswith(split) and generation in (None, ran_as)
        ]

    def asked(self, phrase):
        return [prompt for prompt in self.prompts if phrase in prompt]

    @property
    def history(self):
        return [(c.snapshot, c.parents, c.score, c.decision) for c in self.candidates], self.best
