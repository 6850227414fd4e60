"""Runs one peer's engine on the task in the present folder, in that peer's own environment.

    python peers.py ENGINE URL CANDIDATES CONCURRENCY

Each has its quickest reasonable settings: diffs only, no embeddings, no summaries, no checkpoints.
"""

import asyncio
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WORKERS = 2


def shinka(url: str, candidates: int, concurrency: int) -> None:
    from shinka.core import EvolutionConfig, ShinkaEvolveRunner
    from shinka.database import DatabaseConfig
    from shinka.launch import LocalJobConfig

    settings = EvolutionConfig(
        patch_types=["diff"],
        patch_type_probs=[1.0],
        num_generations=candidates + 1,
        llm_models=[f"local/scripted@{url}"],
        llm_dynamic_selection=None,
        meta_rec_interval=None,
        embedding_model=None,
        init_program_path="task/initial.py",
        results_dir="run",
    )
    ShinkaEvolveRunner(
        settings,
        LocalJobConfig(eval_program_path="task/evaluate.py", python_executable=sys.executable),
        DatabaseConfig(),
        verbose=False,
        max_evaluation_jobs=WORKERS,
        max_proposal_jobs=concurrency,
    ).run()


def openevolve(url: str, candidates: int, concurrency: int) -> None:
    from openevolve import OpenEvolve
    from openevolve.config import Config

    # Under forkserver each worker would import it all again, and its CPU would go uncounted.
    multiprocessing.set_start_method("fork")
    Path("evaluator.py").write_text(
        "import runpy\n"
        "def evaluate(path):\n"
        "    return {'combined_score': runpy.run_path(path)['run']()}\n"
    )
    config = Config.from_dict(
        {
            "checkpoint_interval": 10 * candidates,
            "log_level": "ERROR",
            "llm": {"api_base": url, "api_key": "unused", "models": [{"name": "scripted"}]},
            # One process asks the model and evaluates, so this is both of its limits.
            "evaluator": {"cascade_evaluation": False, "parallel_evaluations": concurrency},
        }
    )
    asyncio.run(OpenEvolve("task/initial.py", "evaluator.py", config, "run").run(candidates))


def gepa(url: str, candidates: int, concurrency: int) -> None:
    from gepa import optimize_anything as api
    from gepa.strategies.proposal_sampling import IndependentSampling
    from openai import OpenAI

    client = OpenAI(base_url=url, api_key="unused")

    class Model:
        def __call__(self, prompt: str | list[dict[str, str]]) -> str:
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            reply = client.chat.completions.create(model="scripted", messages=messages)
            return reply.choices[0].message.content

        def batch_complete(self, prompts: list[list[dict[str, str]]]) -> list[str]:
            with ThreadPoolExecutor(concurrency) as threads:
                return list(threads.map(self, prompts))

    def evaluate(candidate: str) -> float:
        namespace: dict = {}
        exec(candidate, namespace)
        return namespace["run"]()

    engine = api.EngineConfig(
        run_dir="run",
        max_candidate_proposals=-(-candidates // concurrency),
        max_workers=WORKERS,
        sampling_strategy=IndependentSampling(concurrency) if concurrency > 1 else None,
    )
    config = api.GEPAConfig(engine=engine, reflection=api.ReflectionConfig(reflection_lm=Model()))
    start = Path("task/initial.py").read_text()
    api.optimize_anything(start, evaluator=evaluate, objective="Raise run().", config=config)


if __name__ == "__main__":
    name, address, count, at_once = sys.argv[1:]
    {"shinka": shinka, "openevolve": openevolve, "gepa": gepa}[name](
        address, int(count), int(at_once)
    )
