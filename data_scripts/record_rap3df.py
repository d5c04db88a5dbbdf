"""Measure every study on RAP3DF again, and replace the figures that the book shows as recorded."""

from facefuse_lib.studies.real_scans import RECORD_PATHS, measured

if __name__ == "__main__":
    for (protocol, labels), path in RECORD_PATHS.items():
        measured(protocol, labels).to_csv(path, index=False, float_format="%.3g")
        print(f"Wrote {path}")
