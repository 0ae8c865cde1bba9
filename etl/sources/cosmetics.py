"""REES46's "eCommerce Events History in Cosmetics Shop", and their other shops."""

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.missing import known
from mgmi.etl.sources.log import Log, among, define_log, times

COLUMNS = {
    "session_id": Column(("user_session",), is_id=True),
    "item_id": Column(("product_id",), is_id=True),
    "time_text": Column(("event_time",)),
    "event": Column(("event_type",)),
    "user_id": Column(("user_id",), required=False, is_id=True),
    "price": Column(("price",), required=False),
    "category": Column(("category_id",), required=False, is_id=True),
    "attribute_0": Column(("brand",), required=False),
}


def read(job: Job, files: list[InputFile]) -> Log:
    october = [file for file in files if "2019-oct" in file.name.lower().rpartition("/")[2]]
    if job.settings.protocol == "cohhn" and october and october != files:
        job.note("The cohhn protocol uses October alone: the other months are not read.")
        files = october
    keep = among("event", job.settings.events)
    loaded = job.load(job.layouts(files, COLUMNS), COLUMNS, keep)
    columns = {name: name for name in COLUMNS} | {"session_id": known("session_id")}
    define_log(job, times(job, "raw", "time_text"), **columns)
    return Log(loaded, attributes=["brand"] if "attribute_0" in loaded.found else [])
