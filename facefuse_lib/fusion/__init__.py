"""Score normalisation, and score-, rank- and decision-level fusion rules.

Serial fusion takes faces as well as scores, and is imported separately from `fusion.serial`.
"""

from facefuse_lib.fusion.arithmetic import Maximum, Minimum, Product, ScoreRule, Sum, WeightedSum
from facefuse_lib.fusion.classifier import ScoreFusionClassifier
from facefuse_lib.fusion.cohort_norms import TNorm, ZNorm
from facefuse_lib.fusion.confidence import ConfidenceWeightedSum, LeadWeightedSum
from facefuse_lib.fusion.decisions import and_decision, at_least, majority_decision, or_decision
from facefuse_lib.fusion.normalisation import MedianMAD, MinMax, Normaliser, Tanh, ZScore
from facefuse_lib.fusion.rank import BordaCount, ranks
from facefuse_lib.fusion.reliability import cutoff_ranks, reliability, sorted_distances
from facefuse_lib.fusion.rule import Rule, vote_shares
from facefuse_lib.fusion.trained import LikelihoodRatio, LogisticFusion
from facefuse_lib.fusion.voting import (
    AverageReliabilityVote,
    ConsensusVote,
    HighestConfidence,
    TotalReliabilityVote,
    WeightedVote,
)

__all__ = [
    "AverageReliabilityVote",
    "BordaCount",
    "ConfidenceWeightedSum",
    "ConsensusVote",
    "HighestConfidence",
    "LeadWeightedSum",
    "LikelihoodRatio",
    "LogisticFusion",
    "Maximum",
    "MedianMAD",
    "MinMax",
    "Minimum",
    "Normaliser",
    "Product",
    "Rule",
    "ScoreFusionClassifier",
    "ScoreRule",
    "Sum",
    "TNorm",
    "Tanh",
    "TotalReliabilityVote",
    "WeightedSum",
    "WeightedVote",
    "ZNorm",
    "ZScore",
    "and_decision",
    "at_least",
    "cutoff_ranks",
    "majority_decision",
    "or_decision",
    "ranks",
    "reliability",
    "sorted_distances",
    "vote_shares",
]
