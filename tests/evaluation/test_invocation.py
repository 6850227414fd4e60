from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.invocation import Invocation
from support.stock_git import write_files


def test_the_starts_modules_that_a_candidate_lacks_are_named(tmp_path):
    kept, lost = ["a.py", "p/b.py", "p/link.py"], ["c.py", "gone/d.py", "p/folder.py", "p/loop.py"]
    origin, checkout = tmp_path / "start", tmp_path / "checkout"
    write_files(checkout, {"a.py": b"", "p/b.py": b"", "p/folder.py/e": b""})
    (checkout / "p/link.py").symlink_to("b.py")
    (checkout / "p/loop.py").symlink_to("loop.py")
    config = EvaluatorConfig(command=["true"], origin=origin)
    invocation = Invocation(config, tmp_path, [origin / path for path in kept + lost])
    deleted = invocation.command(checkout, tmp_path / "results").env["GERMLINE_DELETED"]
    assert sorted(deleted.split("\n")) == [str(checkout / path) for path in lost]
