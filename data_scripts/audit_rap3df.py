"""Compare RAP3DF's series with dlib's network again, and replace the audit's recorded evidence.

It needs what `make network` needs. Run `record_rap3df.py` afterwards.
"""

from facefuse_lib.data.rap3df import load_rap3df, read_enrolment_order
from facefuse_lib.matchers import DlibNetwork
from facefuse_lib.studies.label_audit import compare_series, find_candidates
from facefuse_lib.studies.network import embed_scans
from facefuse_lib.studies.real_scans import AUDIT_RECORD

if __name__ == "__main__":
    dataset = load_rap3df("frontal")
    pairs = compare_series(dataset, embed_scans(dataset, DlibNetwork()), read_enrolment_order())
    pairs.to_csv(AUDIT_RECORD, index=False, float_format="%.3f")
    candidates, threshold = find_candidates(pairs)
    print(f"Wrote {AUDIT_RECORD}. These pairs reach the threshold of {threshold:.3f}:")
    print(candidates.to_string(index=False))
