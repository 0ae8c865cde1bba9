"""A run's lists for baskets and for returning customers, beside the simple ones."""

from mgmi.cli.render.output import Table
from mgmi.cli.render.scores import LIST_MEASURES
from mgmi.cli.reporting.baselines import BY_CHANCE, listed, rough_margin, standing
from mgmi.cli.reporting.charts import BLUE, PALE, bars
from mgmi.cli.reporting.page import Card, Section
from mgmi.model.runs.record import Record
from mgmi.model.runs.scores import Task, TaskScores

SIMPLE_LISTS = {
    "cosine": "The items that most often share a basket with the given ones, for their popularity.",
    "own most-bought": "What the customer has bought most, or else looked at most.",
    "bestsellers": "What sells now, the same for everyone.",
}
TITLES = {"rest_of_basket": "baskets", "next_session": "customers"}
TERMS = {
    "precision@10": "The share of the ten recommended items that the session had.",
    "recall@10": "The share of the session's items that are among the ten.",
    "NDCG@10": "Like those, but a hit counts more near the top. A perfect list has 100.",
}


def tasks_section(record: Record) -> Section:
    """Make a card for each task that the run was scored on."""
    shown = {name for scores in record.tasks.values() for name in scores["lists"]}
    return Section(
        " and ".join(TITLES[task] for task in record.tasks).capitalize(),
        "Lists of ten items, each held against the items that a test session really had. "
        "The run's are those that it serves, with any re-ranker.",
        [task_card(record, task, scores) for task, scores in record.tasks.items()],
        TERMS | {name: meaning for name, meaning in SIMPLE_LISTS.items() if name in shown},
    )


def task_card(record: Record, task: Task, scores: TaskScores) -> Card:
    session, count = "order" if record.baskets else "session", scores["sessions"]
    title, scope = "The rest of a basket", f"{count:,} baskets, each from three of its items"
    if task == "next_session":
        title = f"A customer's next {session}"
        scope = f"{count:,} {session}s of returning customers, each from their earlier ones alone"
    lists = sorted(scores["lists"].items(), key=lambda pair: -pair[1]["precision@10"])
    rows = [(k, v["precision@10"], PALE if k in SIMPLE_LISTS else BLUE) for k, v in lists]
    table = Table(["list", *LIST_MEASURES], [(k, *map(v.get, LIST_MEASURES)) for k, v in lists])
    caption = f"precision@10 on {scope}; test, {record.protocol} protocol."
    return Card(title, caption, [bars(rows, "{:.2f}%")], [table])


def task_sentence(record: Record, task: Task) -> str:
    """Say how far the run's list is ahead of the best simple one, or behind."""
    scores = record.tasks[task]
    precision = {name: round(each["precision@10"], 1) for name, each in scores["lists"].items()}
    simple = [name for name in SIMPLE_LISTS if name in precision]
    best = max(simple, key=precision.__getitem__)
    ours, theirs = precision[record.model], precision[best]
    job = "the rest of a basket, from three of its items and any known customer"
    if task == "next_session":
        job = f"a returning customer's next {'order' if record.baskets else 'session'}"
    sentence = (
        f"For {job}, {record.model} is {standing(ours, theirs)} the best of {listed(simple)}: "
        f"{ours:.1f}% of its 10 recommendations were right, against {theirs:.1f}% for {best}."
    )
    if abs(ours - theirs) < rough_margin((ours + theirs) / 2, scores["sessions"]):
        sentence += BY_CHANCE.format("orders" if record.baskets else "sessions", scores["sessions"])
    return sentence
