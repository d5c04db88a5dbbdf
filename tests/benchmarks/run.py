"""`make bench`: time the algorithms against their peers, and the commands end to end.

    python tests/benchmarks/run.py [release] [peers] [large] [sliders] [growth] [commands]

Results are merged into bench.json. All six parts take over an hour, on an idle machine.
"""

import json
import os
import platform
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import large, latency, peers, sliders

PARTS = {
    "release": latency.compare_with_baseline,  # First, while the cache is empty.
    "peers": peers.run_benchmarks,
    "large": large.run_benchmarks,
    "sliders": sliders.run_benchmarks,
    "growth": large.measure_scaling,
    "commands": latency.measure_commands,
}

if __name__ == "__main__":
    path = Path("bench.json")
    results = json.loads(path.read_text()) if path.exists() else {}
    results["machine"] = (
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    )
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FACEFUSE_CACHE"] = cache
        for part in sorted(sys.argv[1:] or PARTS, key=list(PARTS).index):
            results |= PARTS[part]()
            path.write_text(json.dumps(results, indent=2) + "\n")
