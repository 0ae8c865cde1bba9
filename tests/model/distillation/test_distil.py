import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import mgmi
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.model.distillation import student as students
from mgmi.model.distillation.graph import best_items, to_onnx
from mgmi.model.distillation.lessons import CLICKS, JUMP, Lessons, make_lessons
from mgmi.model.nn.batch import Batch

MANUAL = (Path(__file__).parents[3] / "docs" / "distil.md").read_text("utf-8")


def block(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", MANUAL)[1]


def test_the_manuals_lines_answer_much_as_the_run_does(command, shop, recommender, capsys):
    Path("out").symlink_to(shop.path)
    printed = command(*shlex.split(block("sh"))[1:], "--examples", 4000, "--json")
    exec(block("python"), served := {})
    ids = served["ids"]
    assert ids == sorted(recommender.ids) != list(recommender.ids)

    def ours(clicks, k=20):
        items = np.array([served["numbers"].get(item, -1) for item in clicks], np.int64)
        best = served["network"].run(None, {"items": items, "exclude": items[-1:], "k": [k]})[0]
        return [ids[number] for number in best]

    def theirs(clicks):
        return [each["item_id"] for each in recommender.recommend(clicks, exclude=clicks[-1:])]

    assert capsys.readouterr().out == f"{ours(ids[:2])}\n"
    sessions = shop.sessions["items"].tail(40).to_list()
    shared = np.mean([len(set(ours(clicks)) & set(theirs(clicks))) / 20 for clicks in sessions])
    assert shared > 0.45 and abs(shared - json.loads(printed.out)["agreement"] / 100) < 0.15
    assert ours(["?", *sessions[0]]) == ours(sessions[0]) and sessions[0][-1] not in ours(
        sessions[0]
    )
    assert set(ours([])) == set(ours(["?"])) == set(theirs([]))
    assert len(ours(sessions[0], 10**9)) == len(ids) - 1


@pytest.mark.parametrize("baskets", [False, True])
def test_the_graph_gives_the_networks_scores(made_up, baskets):
    torch.manual_seed(0)
    history = replace(made_up.history(made_up.sessions(30)), baskets=baskets)
    student, order = students.Student(history), np.random.default_rng(0).permutation(41)
    for weights in student.as_click, student.log_scales:
        torch.nn.init.normal_(weights, std=0.1)
    torch.nn.init.normal_(student.by_place, std=3)
    model = to_onnx(student, np.zeros(41, np.float32), order)
    onnx.checker.check_model(model, full_check=True)
    network = onnxruntime.InferenceSession(model.SerializeToString())

    for clicks in [3], [5, 9, 5], [*range(12)], [*range(30), 29, 7]:
        read = sorted(set(clicks), reverse=True) if baskets else clicks[-CLICKS:]
        pairs = Batch(Targets.after(Sessions(made_up.rows([read]))), torch.device("cpu")).pairs
        with torch.no_grad():
            keys, bias = student.keys[:, :-1], student.keys[:, -1] * students.BIAS_SCALE
            queries, boosts = student((keys + student.as_click)[read], pairs)
            expected = (keys @ queries[0] + bias).index_add(0, torch.tensor(read), boosts).numpy()
        given = {"items": np.argsort(order)[clicks], "exclude": np.array([0, -1]), "k": [99]}
        best, scores = network.run(None, given)
        assert set(order[best]) == set(order[1:]) - set(clicks if baskets else [])
        np.testing.assert_allclose(scores, expected[order[best]], atol=0.1)


def test_lessons_are_the_runs_own_chances_and_their_clicks_follow_them(recommender):
    lessons = make_lessons(recommender.artifacts.ranker, 1500, np.random.default_rng(0))
    targets, ids = lessons.targets, np.array(recommender.ids)
    for row in range(0, len(targets), 200):
        answer = recommender.recommend(
            ids[targets.prefixes().row(row)].tolist(), 128, include_last=True
        )
        chances = (1 - JUMP) * torch.tensor([each["score"] for each in answer]).softmax(0)
        expected = dict(zip([each["item_id"] for each in answer], chances.tolist(), strict=True))
        listed = [expected[item] for item in ids[lessons.items[row]]]
        np.testing.assert_allclose(lessons.chances[row], listed, atol=1e-3)

    goes_on = np.flatnonzero(np.diff(targets.rows) == 0)
    chances, items = lessons.chances[goes_on].astype(float), lessons.items[goes_on]
    likeliest = items[np.arange(len(items)), chances.argmax(1)]
    followed = likeliest == targets.clicks[targets.stops[goes_on]]
    assert followed.mean() == pytest.approx(chances.max(1).mean(), abs=0.04)


def test_a_student_that_starts_from_nothing_learns_the_lessons(made_up):
    """After each item, the lessons give the next one a chance of 0.6 and the one before 0.3."""
    torch.manual_seed(0)
    student, items = students.Student(made_up.history(made_up.sessions(30))), np.arange(40)
    targets = Targets.after(Sessions(made_up.rows(items[:, None])))
    listed = np.stack([(items + 1) % 40, (items - 1) % 40, items], 1).astype(np.int32)
    chances = np.tile(np.float16([0.6, 0.3, 0]), (40, 1))
    students.learn(student, Lessons(targets, listed, chances), np.random.default_rng(0), 100)
    order = np.arange(41)
    model = to_onnx(student, np.zeros(41, np.float32), order).SerializeToString()
    assert (best_items(model, order, targets.prefixes(), 2).padded(2, -1) == listed[:, :2]).all()


def test_what_cannot_be_distilled_is_refused_and_nothing_is_written(shop, out, tmp_path):
    (file := tmp_path / "file").write_text("mine")
    for run, output, options, message in [
        (shop.path, file, {}, "Name a folder"),
        (shop.path, tmp_path / "small", {"examples": 0}, "Ask for 1 to"),
        (mgmi.fit(out, "pop", rerank=False), tmp_path / "small", {}, "with no re-ranker"),
    ]:
        with pytest.raises(mgmi.InputError, match=message):
            mgmi.distil(run, output, **options)
    assert file.read_text() == "mine" and not (tmp_path / "small").exists()
