import csv
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from damsl_plugins.finetuners.ridge import apply_ridge, can_leave_out, fit_ridge
from damsl_plugins.heads import BoosterOptions
from damsl_plugins.heads.booster.head import MOST_WAYS_APART, Booster
from damsl_registry.conformance.toys import scored_task, toy_labels
from damsl_registry.contracts import ScoredTask
from damsl_toolkit import ScoreBooster, UserError
from damsl_toolkit.runtime.processor import computing

MISSHAPEN = [
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_dtype_object",
    "check_estimators_dtypes",
    "check_estimators_fit_returns_self",
    "check_estimators_nan_inf",
    "check_estimators_overwrite_params",
    "check_estimators_pickle",
    "check_n_features_in_after_fitting",
    "check_pipeline_consistency",
    "check_positive_only_tag_during_fit",
    "check_readonly_memmap_input",
]
"""These fit matrices whose columns are not one for each class, which are rightly refused.

`test_it_behaves_as_an_estimator_on_scores` holds it to what they would check.
"""
INAPPLICABLE = dict.fromkeys(MISSHAPEN, "Its data are features, not scores.") | {
    "check_methods_subset_invariance": "It allows 1e-7, which is below float32's rounding.",
}


@torch.no_grad()
def boost(task):
    return Booster(BoosterOptions(), task.layout).eval()(task)[..., :-1].softmax(-1)


@pytest.fixture(scope="module")
def model():
    """Held-out logits of a digit classifier, their labels, and ten labelled rows a class."""
    images, labels = load_digits(return_X_y=True)
    logits = (
        LogisticRegression(C=0.01, max_iter=500)
        .fit(images[::3], labels[::3])
        .decision_function(images)
    )
    rest = np.random.default_rng(0).permutation([i for i in range(len(labels)) if i % 3])
    known = np.concatenate([rest[labels[rest] == label][:10] for label in range(10)])
    return logits, labels, known, np.setdiff1d(rest, known)


@parametrize_with_checks(
    [ScoreBooster(inductive=True)], expected_failed_checks=lambda _: INAPPLICABLE
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, object])
def test_it_behaves_as_an_estimator_on_scores(dtype):
    truth = np.array(["one", "three", "two"])[np.arange(12) % 3]
    scores = (5 * np.eye(3)[np.arange(12) % 3] - np.arange(12)[:, None] % 2).astype(dtype)
    scores.flags.writeable = False
    booster = ScoreBooster(inductive=True)
    assert booster.fit(scores, truth) is booster
    assert (booster.get_params(), booster.n_features_in_) == (
        {"classes": None, "inductive": True},
        3,
    )
    expected = booster.predict_proba(scores)
    assert (booster.classes_[expected.argmax(1)] == truth).all()
    piped = make_pipeline(ScoreBooster(inductive=True)).fit(scores, truth)
    for other in (pickle.loads(pickle.dumps(booster)), piped):
        np.testing.assert_allclose(other.predict_proba(scores), expected)
    for faulty, message in [(scores[:, :2], "2 features"), ([[0, np.inf, 0]], "inf at row 0")]:
        with pytest.raises(ValueError, match=message):
            booster.predict(faulty)


@pytest.mark.parametrize("features", [False, True])
def test_it_is_equivariant_in_images_classes_and_sources(features):
    torch.manual_seed(0)
    task = scored_task(*toy_labels(6, 2, 30, uneven=True), 3, features, apart=1.5)
    support, classes, sources = torch.randperm(task.n_support), torch.randperm(6), [2, 0, 1]
    moved = replace(
        task,
        support_scores=task.support_scores[:, support][:, :, sources][..., classes],
        support_labels=classes.argsort()[task.support_labels[:, support]],
        query_scores=task.query_scores[:, :, sources][..., classes],
        support_features=tuple(task.support_features[s][:, support] for s in sources if features),
        query_features=tuple(task.query_features[s] for s in sources if features),
    )
    torch.testing.assert_close(boost(moved), boost(task)[..., classes], rtol=0, atol=1e-3)


@pytest.mark.parametrize(("ways", "shots"), [(2, 1), (100, 1), (100, 8), (3, 400)])
def test_it_takes_any_ways_and_shots(ways, shots):
    torch.manual_seed(0)
    support, queries = toy_labels(ways, shots, 100, uneven=True)
    scores = (
        6 * np.eye(ways)[torch.cat([support, queries])]
        + torch.randn(len(support) + 100, ways).numpy()
    )
    booster = ScoreBooster().fit(scores[: len(support)], support)
    assert booster.score(scores[len(support) :], queries) > 0.95


def test_large_tasks_give_the_same_answers_on_several_threads():
    torch.manual_seed(0)
    tasks = ScoredTask.stack([scored_task(*toy_labels(5, 45, 20), 3, True, 1.5) for _ in range(2)])
    torch.testing.assert_close(
        computing(2)(boost)(tasks), computing(1)(boost)(tasks), rtol=0, atol=1e-3
    )


def test_it_learns_to_ignore_useless_sources(model):
    logits, labels, known, rest = model
    noise = np.random.default_rng(0).normal(0, 2 * logits.std(), (len(logits), 2, 10))
    stacked = np.concatenate([noise, logits[:, None]], 1)
    plain = np.mean(logits[rest].argmax(1) == labels[rest])
    assert (
        ScoreBooster().fit(stacked[known], labels[known]).score(stacked[rest], labels[rest])
        > plain - 0.02
    )


@pytest.mark.parametrize("inductive", [False, True])
def test_it_repairs_offsets_and_scales_and_leaves_good_scores_alone(inductive, model):
    logits, labels, known, rest = model
    random = np.random.default_rng(1)
    faulty = logits * random.lognormal(0, 0.5, 10) + random.normal(0, 1.2 * logits.std(), 10)
    clean, broken = (np.mean(own[rest].argmax(1) == labels[rest]) for own in (logits, faulty))
    kept, mended = (
        ScoreBooster(inductive=inductive)
        .fit(own[known], labels[known])
        .score(own[rest], labels[rest])
        for own in (logits, faulty)
    )
    assert clean - broken > 0.1
    assert mended > broken + 0.8 * (clean - broken)
    assert kept > clean - 0.01


def test_features_add_what_the_scores_lack(model):
    logits, labels, known, rest = model
    noisy = logits + np.random.default_rng(0).normal(0, 2 * logits.std(), logits.shape)
    pixels = load_digits().data
    booster = ScoreBooster().fit(noisy[known], labels[known], features=pixels[known])
    assert np.mean(booster.predict(noisy[rest], features=pixels[rest]) == labels[rest]) > 0.85
    with pytest.raises(UserError, match="`features` must have the shape"):
        booster.predict(noisy[rest])


def test_numpy_torch_pandas_and_probabilities_agree(model):
    logits, labels, known, rest = model
    logs, rest = torch.tensor(logits, requires_grad=True).log_softmax(1), rest[:100]
    array = logs.detach().numpy()
    booster = pickle.loads(pickle.dumps(ScoreBooster().fit(array[known], labels[known])))
    expected = booster.predict_proba(array[rest])
    for form in (logs, np.exp(array)):
        found = ScoreBooster().fit(form[known], labels[known]).predict_proba(form[rest])
        np.testing.assert_allclose(found, expected, atol=1e-3)
    names = np.array(list("jihgfedcba"))
    frame = pd.DataFrame(array, columns=names)
    named = ScoreBooster().fit(frame.iloc[known], pd.Series(names[labels[known]]))
    np.testing.assert_allclose(named.predict_proba(frame.iloc[rest]), expected[:, ::-1], atol=1e-3)


@pytest.mark.parametrize(
    "scores", [np.zeros((4, 2)), np.eye(2)[[0, 1, 0, 1]], np.eye(2)[[0, 1, 0, 1]] * 1e12]
)
def test_degenerate_scores_give_probabilities(scores):
    for known in (2, 4):
        found = ScoreBooster().fit(scores[:known], [0, 1, 0, 1][:known]).predict_proba(scores)
        assert found.sum(1) == pytest.approx(1)
        assert (found[[0, 1], [0, 1]] > 0.499).all()


def test_one_column_serves_two_classes(model):
    logits, labels, _, _ = model
    margin = (logits[:, [3]] - logits[:, [8]] + 9)[chosen := np.isin(labels, [3, 8])]
    truth = labels[chosen] == 3
    assert ScoreBooster().fit(margin[:30], truth[:30]).score(margin[30:], truth[30:]) > 0.9


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([[1, 0], [0, np.nan]], [0, 1], "NaN at row 1, column 1"),
        ([[1, 0], [0]], [0, 1], "ragged at row 1, column 1"),
        (pd.DataFrame(np.eye(2), columns=["a", "b"]), ["a", "c"], "Row 1 has the label 'c'"),
        (np.eye(3), [0, 1, 1], "No row is labelled 2"),
    ],
)
def test_the_estimator_refuses_bad_input_by_place(scores, labels, message):
    with pytest.raises(ValueError, match=message):
        ScoreBooster().fit(scores, labels)


def test_columns_are_matched_by_name_or_refused():
    truth = np.arange(30) % 3
    scores = 4 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(30, 3))
    order, names = [2, 0, 1], np.array(["cat", "dog", "fox"])
    expected = ScoreBooster().fit(scores[:3], truth[:3]).predict_proba(scores[3:])
    for titles, labels in [(np.arange(3), truth), (np.char.title(names), names[truth])]:
        frame = pd.DataFrame(scores, columns=titles)
        booster = ScoreBooster().fit(frame.iloc[:3, order], labels[:3])
        np.testing.assert_allclose(booster.predict_proba(frame.iloc[3:]), expected, atol=1e-4)
        with pytest.raises(UserError, match="but those in fit were"):
            booster.predict(frame.set_axis(["a", "b", "c"], axis=1))
    from_array = ScoreBooster().fit(scores[:3], names)
    np.testing.assert_allclose(from_array.predict_proba(frame.iloc[3:, order]), expected, atol=1e-4)
    prefixed = pd.DataFrame(scores[:3], columns=[f"p_{name}" for name in names])
    assert ScoreBooster().fit(prefixed, names).columns_ == [0, 1, 2]
    with pytest.raises(UserError, match="are not the labels"):
        ScoreBooster().fit(prefixed.iloc[:, order], names)
    with pytest.raises(UserError, match="Drop `classes`"):
        ScoreBooster(classes=names[order]).fit(frame.iloc[:3], names)
    first = pd.DataFrame({"cat": [0.9, 0.1]})
    assert ScoreBooster().fit(first, names[:2]).predict(first).tolist() == ["cat", "dog"]


SCORES = "id,label,cat,dog\n007,cat,2.5,0.25\n=x,dog,-1.0,1.5\nc,,2.0,0.5\nd,,-0.5,1.25\n"


@pytest.mark.parametrize(
    "text",
    [
        SCORES + "Total,,3.0,3.5\n",
        SCORES.replace("\n", ",checked\n"),
        "\ufeffScores of May\r\n\r\n"
        + SCORES.replace("\n", "\r\n\r\n").replace("id,label", "ID,Label"),
        SCORES.replace(",", ";").replace(".", ","),
        SCORES.replace(",", "\t").replace("\tcat\t2", "\tCAT \t2").replace("\t\t", "\tNA\t"),
    ],
)
def test_boost_reads_files_as_people_save_them(text, cli):
    for name, content in (("clean", SCORES), ("given", text)):
        Path(f"{name}.csv").write_bytes(content.encode())
        assert cli("boost", f"{name}.csv", "-o", f"{name}.out").code == 0
    assert Path("given.out").read_text() == Path("clean.out").read_text()
    rows = list(csv.reader(Path("given.out").read_text().splitlines()))
    assert rows[0] == ["id", "label", "confidence", "cat", "dog"]
    assert [row[:2] for row in rows[1:]] == [
        ["007", "cat"],
        ["'=x", "dog"],
        ["c", "cat"],
        ["d", "dog"],
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2.0", "NaN", "row 4, column 'cat': 'NaN' is not a finite number"),
        ("2.0,0.5", "2.0", "row 4, column 'dog': the row ends"),
        ("c,,", "c,cow,", "row 4, column 'label': 'cow' has no column"),
        ("=x,dog", "=x,", "no row is labelled dog"),
        ("2.0", '"2,000"', "row 4, column 'cat': '2,000' has a comma"),
    ],
)
def test_boost_refuses_by_row_and_column(old, new, message, cli):
    Path("in.csv").write_text(SCORES.replace(old, new))
    Path("out.csv").write_text("earlier")
    ran = cli("boost", "in.csv", "-o", "out.csv")
    assert (ran.code, Path("out.csv").read_text()) == (2, "earlier")
    assert message in ran.err


def twins_task(ways, shots, queries, noise, batch=6):
    """Ridge on Gaussian classes, of which the first two are much alike."""
    support = torch.arange(ways).repeat(shots)
    centres = torch.randn(batch, ways, 128)
    centres[:, 1] = 0.8 * centres[:, 0] + 0.6 * centres[:, 1]
    known, unknown = (
        centres[:, labels] + noise * torch.randn(batch, len(labels), 128)
        for labels in (support, queries)
    )
    centre, weight, scores = fit_ridge(known[:, :, None], support, ways, 0.3)
    return ScoredTask(
        scores[:, :, None],
        support.expand(batch, -1),
        can_leave_out(support)[None, :, None].expand(batch, -1, 1),
        apply_ridge(unknown, centre, weight)[:, :, None],
        (known,),
        (unknown,),
    )


@pytest.mark.parametrize(("ways", "shots", "noise"), [(30, 1, 1.0), (30, 3, 1.5), (60, 3, 1.5)])
def test_no_class_swallows_the_queries_of_an_easy_task(ways, shots, noise):
    torch.manual_seed(0)
    truth = torch.arange(150) % ways
    hits = boost(twins_task(ways, shots, truth, noise)).argmax(2) == truth
    assert hits.float().mean(1).min() > 0.9


@pytest.mark.parametrize(("ways", "shots", "queries"), [(100, 10, 1), (130, 10, 1), (300, 8, 3)])
def test_few_images_of_each_of_many_classes_lose_nothing_by_being_together(ways, shots, queries):
    torch.manual_seed(0)
    truth = torch.randperm(ways * queries) % ways
    task = twins_task(ways, shots, truth, 2.8, batch=900 // len(truth))
    with torch.no_grad():
        alone = Booster(BoosterOptions(inductive=True), task.layout)(task)[..., :-1]
    together, alone = ((own.argmax(2) == truth).float().mean() for own in (boost(task), alone))
    assert 0.3 < alone < 0.95
    assert together > alone - 0.015


def test_two_alike_classes_stay_apart_when_they_are_the_only_queries():
    torch.manual_seed(0)
    truth = torch.arange(75) % 2
    task = twins_task(5, 3, truth, 1.0)
    plain = task.query_scores[:, :, 0].argmax(2)
    assert (boost(task).argmax(2) == truth).sum() >= (plain == truth).sum()


@pytest.mark.parametrize("inductive", [False, True])
def test_with_very_many_classes_the_sources_are_merged_by_their_worth(inductive):
    torch.manual_seed(0)
    truth = torch.arange(MOST_WAYS_APART + 10)
    good, poor = (twins_task(len(truth), 4, truth, noise, batch=1) for noise in (1.5, 30.0))
    sources = [poor, good, poor, poor]
    task = replace(
        good,
        support_scores=torch.cat([own.support_scores for own in sources], 2),
        query_scores=torch.cat([own.query_scores for own in sources], 2),
        held_out=torch.cat([own.held_out for own in sources], 2),
        support_features=tuple(own.support_features[0] for own in sources),
        query_features=tuple(own.query_features[0] for own in sources),
    )
    with torch.no_grad():
        logits = Booster(BoosterOptions(inductive=inductive), task.layout)(task)[..., :-1]
    alone, averaged = good.query_scores[:, :, 0], task.query_scores.mean(2)
    boosted, best, plain = (
        (s.argmax(2) == truth).float().mean() for s in (logits, alone, averaged)
    )
    assert boosted > max(plain + 0.2, best - 0.1)
