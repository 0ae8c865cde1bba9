"""The `time` protocol: nothing from the future reaches training."""

from datetime import UTC, datetime
from fractions import Fraction

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.protocols.filters import find_spans, hold_out
from mgmi.etl.reading.times import DAY
from mgmi.etl.sources.log import GIVEN_SPLITS, Log, is_given
from mgmi.etl.transforms.ordering import SINGLE
from mgmi.features.errors import InputError
from mgmi.features.store.manifest import SPLITS

NEVER = 2**62


def split(job: Job, log: Log) -> None:
    if not is_given(job, log):
        job.engine.drop("raw_rows")  # The largest table, and only a given split still reads it.
    sessions = find_spans(job)
    job.engine.table("visits", step("visits"))
    if is_given(job, log):
        keep_given_split(job)
    else:
        valid_from, test_from = periods(job, sessions)
        reason = "past the end of its session's period"
        job.keep("split_by_time", reason, valid_from=valid_from, test_from=test_from)
    if (least := job.settings.min_item_count) > 1:
        job.keep("frequent_items", "item rare in training", counted="split_num = 0", least=least)


def periods(job: Job, sessions: int) -> tuple[int, int]:
    """Return when validation and test begin. Sessions that start together stay together."""
    [(first, last)] = job.engine.fetch("SELECT min(started), max(ended) FROM spans")
    if days := job.settings.test_days:
        length = round(days * DAY)
        if last + 1 - 2 * length <= first:
            raise InputError(
                f"the log covers {(last - first) / DAY:.1f} days: too few to train before {days:g} "
                "days of validation and as many of test. Give a smaller --test-days."
            )
        valid_from, test_from = last + 1 - 2 * length, last + 1 - length
        between = f"started >= {valid_from} AND started < {test_from}"
        if not job.engine.value(f"SELECT count(*) FROM spans WHERE {between}"):
            end = datetime.fromtimestamp(last // 10**6, UTC).date()
            raise InputError(
                f"the log ends on {end}, and no session starts in the days left for validation. "
                "If that date is wrong, remove its rows; or give a larger --test-days."
            )
        return valid_from, test_from
    train, valid, test = (Fraction(str(share)) for share in job.settings.split)

    def start_after(share: Fraction) -> int:
        place = int(sessions * share / (train + valid + test))
        later = f"SELECT min(started) FROM spans WHERE place >= {place} AND started > {first}"
        start = job.engine.value(later)
        return NEVER if start is None else start

    valid_from, test_from = start_after(train), start_after(train + valid)
    if valid and valid_from == test_from != NEVER:
        # With whole days, both shares may fall on one. Validation then takes the day before.
        earlier = (
            f"SELECT max(started) FROM spans WHERE started < {test_from} AND started > {first}"
        )
        valid_from = job.engine.value(earlier) or valid_from
    return valid_from, test_from


def keep_given_split(job: Job) -> None:
    engine = job.engine
    engine.table("given", step("given_splits"))
    names = [name for (name,) in engine.fetch("SELECT DISTINCT split FROM given ORDER BY split")]
    if unknown := [name for name in names if name not in GIVEN_SPLITS]:
        raise InputError(
            f'the column "split" holds "{unknown[0]}". It may hold train, valid and test. '
            "To split by time instead, rename the column."
        )
    twice = "SELECT session_id FROM given GROUP BY session_id HAVING count(*) > 1"
    if session := engine.value(f"SELECT min(session_id) FROM ({twice}) AS twice"):
        raise InputError(
            f'session "{session}" has rows in two splits. If each split numbers its own sessions, '
            "add the split to their key: --session session_id,split."
        )
    cases = " ".join(
        f"WHEN '{name}' THEN {SPLITS.index(one)}" for name, one in GIVEN_SPLITS.items()
    )
    rows = f"SELECT *, CASE split {cases} END AS split_num FROM spans JOIN given USING (session_id)"
    engine.view("labelled", rows)
    if any(GIVEN_SPLITS[name] == "valid" for name in names):
        engine.table("splits", "SELECT session_id, split_num FROM labelled")
        job.keep("assign_splits", SINGLE)
    else:
        engine.view("testing", "SELECT session_id FROM labelled WHERE split_num = 2")
        training = "SELECT session_id FROM labelled WHERE split_num = 0 ORDER BY place"
        hold_out(job, engine.table("training", training, number="place"))
