import subprocess
import sys
from pathlib import Path

CAMPAIGN = Path(__file__).parents[2] / "scripts/fault_campaign.py"


def test_a_short_fault_campaign():
    command = [sys.executable, CAMPAIGN, "--kills", "5", "--seed", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("5 kills")
