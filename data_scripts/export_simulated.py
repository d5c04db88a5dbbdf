"""Write a simulated set as scan files with a manifest, for other tools or for practice."""

import argparse
from pathlib import Path

from facefuse_lib.data.export import SCAN_FORMATS, export_dataset
from facefuse_lib.data.simulation import SCANNERS, decision_set

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--format", choices=SCAN_FORMATS, default="ply")
    parser.add_argument("--scanner", choices=SCANNERS, default="stripe")
    parser.add_argument("--people", type=int, default=106)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dataset = decision_set(options.seed, options.people, SCANNERS[options.scanner])
    print(f"Wrote {export_dataset(dataset, options.output_directory, options.format)}")
