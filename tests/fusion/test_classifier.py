import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from facefuse_lib import InputError, Scores, equal_error_rate, fusion
from facefuse_lib.fusion import LogisticFusion, ScoreFusionClassifier, Sum, WeightedSum, ZScore
from facefuse_lib.scores import Comparisons


def make_trials(seed=0, trial_count=3000):
    """Two Gaussian matchers with d' = 3 and d' = 1; a tenth of the trials are mated."""
    rng = np.random.default_rng(seed)
    labels = (np.arange(trial_count) % 10 == 0).astype(int)
    scores = rng.normal(size=(trial_count, 2)) + np.outer(labels, [3, 1])
    return pd.DataFrame(scores * [1, 50], columns=["face", "finger"]), labels


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rule", [LogisticFusion(), WeightedSum()], ids=repr)
def test_classifier_passes_check_estimator(rule):
    check_estimator(ScoreFusionClassifier(rule, polarity="auto"))


@pytest.mark.filterwarnings("ignore")
def test_default_polarity_fails_only_estimator_checks_with_reversed_columns():
    results = check_estimator(ScoreFusionClassifier(), on_fail=None)
    errors = [result["exception"] for result in results if result["status"] == "failed"]
    assert errors
    assert all("AUC=" in str(error.__cause__ or error) for error in errors)


def test_sum_matches_hand_values_with_failed_comparisons():
    training = [[10, 0], [8, 20], [4, 80], [0, 100]]  # Min-max sums: 2, 1.6, 0.6 and 0.
    classifier = ScoreFusionClassifier(Sum(), polarity=["similarity", "distance"])
    classifier.fit(training, [True, True, False, False])
    trials = [[5, 30], [7, np.nan], [np.nan, 60], [np.nan, np.nan]]
    assert classifier.threshold_ == pytest.approx(1.1)
    np.testing.assert_allclose(classifier.decision_function(trials), [0.1, 0.3, -0.3, np.nan])
    assert classifier.predict(trials).tolist() == [True, True, False, False]
    assert classifier.score(trials, [True, False, False, False]) == pytest.approx((1 + 2 / 3) / 2)


def test_logistic_fusion_matches_logistic_regression():
    X, y = make_trials()
    standardised = stats.zscore(X.to_numpy())
    reference = LogisticRegression(class_weight={1: 1, 0: 1 / 9}).fit(standardised, y)
    actual = ScoreFusionClassifier().fit(X, y).decision_function(X)
    np.testing.assert_allclose(actual, reference.decision_function(standardised), atol=1e-6)


@pytest.mark.parametrize(
    "rule", [Sum(), fusion.Product(), fusion.Minimum(), LogisticFusion(), fusion.LikelihoodRatio()]
)
def test_classifier_matches_rule_on_score_matrices(rule):
    values = np.random.default_rng(0).normal(size=(2, 20, 20)) + 2 * np.eye(20)
    values[0, :3] = np.nan
    X = values.reshape(2, -1).T
    classifier = ScoreFusionClassifier(rule).fit(X, np.eye(20).ravel())
    assert not rule.is_fitted
    matchers = [Scores.similarities(matrix) for matrix in values]
    truth = {probe: probe for probe in matchers[0].probes}
    expected = type(rule)().fit(matchers, truth).fuse(matchers).values.ravel()
    np.testing.assert_allclose(classifier.decision_function(X) + classifier.threshold_, expected)


@pytest.mark.parametrize("rule", [Sum(), WeightedSum(), fusion.Maximum(), LogisticFusion()])
def test_predict_balances_error_rates_on_unseen_trials(rule):
    X, y = make_trials(seed=1, trial_count=20_000)
    classifier = ScoreFusionClassifier(rule).fit(*make_trials())
    scores = classifier.decision_function(X)
    eer = equal_error_rate(Comparisons(scores[y == 1], scores[y == 0]))
    is_error = classifier.predict(X) != y
    assert [is_error[y == 0].mean(), is_error[y == 1].mean()] == pytest.approx([eer, eer], abs=0.04)


def test_weighted_sum_learns_expected_rank1_accuracies():
    X, y = make_trials(trial_count=20_000)
    accuracies = np.array(
        [stats.norm(d_prime).expect(lambda x: stats.norm.cdf(x) ** 9) for d_prime in (3, 1)]
    )
    expected = dict(zip(X, accuracies / accuracies.sum(), strict=True))
    actual = ScoreFusionClassifier(WeightedSum()).fit(X, y).rule_.weights_
    assert actual == pytest.approx(expected, abs=0.02)


def test_grid_search_sets_nested_rule_parameters_in_pipeline():
    X, y = make_trials()
    columns = ColumnTransformer([("scores", "passthrough", list(X))])
    columns.set_params(verbose_feature_names_out=False).set_output(transform="pandas")
    pipeline = make_pipeline(columns, ScoreFusionClassifier(WeightedSum(normaliser=ZScore())))
    weights = [{"finger": 3, "face": 1}, {"finger": 1, "face": 3}]
    parameter = "scorefusionclassifier__rule__weights"
    search = GridSearchCV(pipeline, {parameter: weights}, cv=GroupKFold(3), error_score="raise")
    search.fit(X.assign(site="north"), y, groups=np.arange(len(y)) // 10)
    assert search.best_params_ == {parameter: weights[1]}
    assert search.best_score_ == pytest.approx(stats.norm.cdf(np.hypot(3, 1) / 2), abs=0.02)


def test_cross_validated_fusion_improves_on_bssr1_matchers(reference_data):
    paths = [reference_data / f"scores/bssr1/{name}.csv" for name in ("face-C", "finger-right")]
    matrices = {path.stem: pd.read_csv(path, index_col=0).to_numpy()[:, :100] for path in paths}
    X = pd.DataFrame({name: matrix.ravel() for name, matrix in matrices.items()})
    subject_ids, gallery_ids = np.indices(matrices["face-C"].shape).reshape(2, -1)
    y = subject_ids == gallery_ids
    options = {"groups": subject_ids, "cv": GroupKFold(), "method": "decision_function"}
    fused = cross_val_predict(ScoreFusionClassifier(LogisticFusion()), X, y, **options)
    fused_eer, *single_eers = (
        equal_error_rate(Comparisons(scores[y], scores[~y])) for scores in [fused, *X.to_numpy().T]
    )
    assert fused_eer < min(single_eers) / 2


@settings(max_examples=10)
@given(
    st.sampled_from([["similarity", "distance"], {"finger": "distance"}, "auto"]), st.integers(0)
)
def test_classifier_is_invariant_to_polarity_and_trial_order(polarity, seed):
    X, y = make_trials(seed, 1000)
    expected = ScoreFusionClassifier(WeightedSum()).fit(X, y).decision_function(X)
    distances = X.assign(finger=7 - X["finger"])
    classifier = ScoreFusionClassifier(WeightedSum(), polarity=polarity)
    classifier.fit(distances[::-1], y[::-1])
    assert classifier.polarities_ == ["similarity", "distance"]
    np.testing.assert_allclose(classifier.decision_function(distances), expected, atol=1e-9)


def test_decision_function_rejects_reordered_columns():
    X, y = make_trials()
    with pytest.raises(ValueError, match="feature names"):
        ScoreFusionClassifier().fit(X, y).decision_function(X[["finger", "face"]])


@pytest.mark.parametrize(
    ("sign", "polarity", "remedy"),
    [(-1, "similarity", "'finger': 'distance'"), (1, {"finger": "distance"}, "'finger': 'simil")],
)
def test_fit_rejects_reversed_column(sign, polarity, remedy):
    X, y = make_trials()
    with pytest.raises(InputError, match=remedy):
        ScoreFusionClassifier(polarity=polarity).fit(X * [1, sign], y)


def test_fit_names_label_that_it_takes_as_mated():
    X, y = make_trials()
    with pytest.raises(InputError, match="'impostor'"):
        ScoreFusionClassifier().fit(X, np.where(y, "genuine", "impostor"))


def test_fit_accepts_chance_level_column():
    X, y = make_trials(trial_count=200)
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=len(y))
        assert (
            ScoreFusionClassifier().fit(X.assign(noise=noise), y).score(X.assign(noise=0), y) > 0.8
        )


class RowCentredSum(fusion.ScoreRule):
    def combine(self, matchers):
        total = self.normalised(matchers).sum(axis=0)
        return total - total.mean(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "rule",
    [
        fusion.BordaCount(),
        fusion.ConsensusVote(),
        fusion.WeightedVote(),
        fusion.TotalReliabilityVote(),
        fusion.AverageReliabilityVote(),
        fusion.HighestConfidence(),
        fusion.ConfidenceWeightedSum(),
        fusion.LeadWeightedSum(),
        Sum(normaliser=fusion.ZNorm()),
        Sum(normaliser=fusion.TNorm()),
        RowCentredSum(),
    ],
    ids=lambda rule: type(rule).__name__,
)
def test_fit_rejects_rule_that_needs_whole_row(rule):
    with pytest.raises(InputError, match=f"rule={type(rule).__name__}"):
        ScoreFusionClassifier(rule).fit(*make_trials(trial_count=200))


def test_fit_accepts_elementwise_subclass_of_rule():
    class RawSum(fusion.Rule):
        def combine(self, matchers):
            return sum(scores.similarity for scores in matchers)

    X, y = make_trials()
    classifier = ScoreFusionClassifier(RawSum()).fit(X, y)
    np.testing.assert_allclose(
        classifier.decision_function(X), X.sum(axis=1) - classifier.threshold_
    )


@pytest.mark.parametrize("polarity", ["dist", ["distance"], {"iris": "distance"}, None])
def test_fit_rejects_invalid_polarity(polarity):
    with pytest.raises(InputError, match=r"polarity=.*'face', 'finger'"):
        ScoreFusionClassifier(polarity=polarity).fit(*make_trials())


def test_fit_rejects_column_without_mated_scores():
    X, y = make_trials()
    X = X.astype("Float64")
    X.loc[y == 1, "finger"] = pd.NA
    with pytest.raises(InputError, match="'finger'"):
        ScoreFusionClassifier(Sum()).fit(X, y)


@pytest.mark.parametrize("polarity", ["auto", "similarity", "distance"])
@pytest.mark.parametrize("names", [("genuine", "impostor"), ("Mated", "Non-mated")])
def test_fit_rejects_text_labels_with_mated_class_first(names, polarity):
    scores, labels = make_trials()
    with pytest.raises(InputError, match=f"y == '{names[0]}'"):
        ScoreFusionClassifier(polarity=polarity).fit(scores, np.where(labels, *names))


def test_fit_accepts_text_labels_with_mated_class_last():
    scores, labels = make_trials()
    classifier = ScoreFusionClassifier(polarity="auto")
    expected = classifier.fit(scores, labels).decision_function(scores)
    classifier.fit(scores, np.where(labels, "target", "nontarget"))
    np.testing.assert_array_equal(classifier.decision_function(scores), expected)
