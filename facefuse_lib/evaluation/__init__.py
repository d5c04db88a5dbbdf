"""Metrics and their uncertainty. Only this package sees the ground truth of the probes."""

from facefuse_lib.evaluation.agreement import Agreement, agreement
from facefuse_lib.evaluation.detection_cost import cllr, min_cllr, min_dcf
from facefuse_lib.evaluation.identification import cmc, hits, oracle_hits, rank_accuracy, rivals
from facefuse_lib.evaluation.open_set import OpenSetRates, fnir_at_fpir, open_set_rates
from facefuse_lib.evaluation.presentation_attacks import apcer, bpcer, iapmr
from facefuse_lib.evaluation.resampling import (
    MetricInterval,
    SystemComparison,
    compare_systems,
    eer_interval,
    estimate_interval,
)
from facefuse_lib.evaluation.uncertainty import (
    Interval,
    PairedTest,
    adjust_p_values,
    bootstrap_interval,
    paired_test,
    rate_interval,
    wilson_interval,
)
from facefuse_lib.evaluation.verification import (
    ErrorCurve,
    OperatingPoint,
    comparisons,
    d_prime,
    equal_error_rate,
    equal_error_threshold,
    error_curve,
    error_rates,
    fnmr_at_fmr,
    half_total_error_rate,
    roc_auc,
)
from facefuse_lib.evaluation.zoo import Zoo, concentration, errors_by_person

__all__ = [
    "Agreement",
    "ErrorCurve",
    "Interval",
    "MetricInterval",
    "OpenSetRates",
    "OperatingPoint",
    "PairedTest",
    "SystemComparison",
    "Zoo",
    "adjust_p_values",
    "agreement",
    "apcer",
    "bootstrap_interval",
    "bpcer",
    "cllr",
    "cmc",
    "compare_systems",
    "comparisons",
    "concentration",
    "d_prime",
    "eer_interval",
    "equal_error_rate",
    "equal_error_threshold",
    "error_curve",
    "error_rates",
    "errors_by_person",
    "estimate_interval",
    "fnir_at_fpir",
    "fnmr_at_fmr",
    "half_total_error_rate",
    "hits",
    "iapmr",
    "min_cllr",
    "min_dcf",
    "open_set_rates",
    "oracle_hits",
    "paired_test",
    "rank_accuracy",
    "rate_interval",
    "rivals",
    "roc_auc",
    "wilson_interval",
]
