"""Telling, among the files of an update, the new logs and the catalogue."""

import logging
from os import PathLike
from pathlib import Path

import polars as pl

from mgmi.etl.building import describe_input, input_files, newer_catalog
from mgmi.etl.job import Job
from mgmi.etl.reading.columns import has_all
from mgmi.etl.reading.files import InputFile, find_files, frame_file
from mgmi.etl.reading.layout import find_layout
from mgmi.etl.sources import shopify
from mgmi.etl.sources.catalog import read_catalog
from mgmi.etl.sources.log import Log
from mgmi.features.store.store import Store


def new_files(
    store: Store, raw: object, catalog: object, scratch: Path
) -> tuple[list[InputFile], list[InputFile]]:
    """Return the files of `raw` that the store was not built from, and the catalogue's files."""
    manifest = store.manifest
    if catalog is None:
        catalog = newer_catalog(manifest, raw).get("catalog")
    if isinstance(catalog, str | PathLike):
        listing = find_files(Path(catalog), scratch)
    else:
        listing = [] if catalog is None else [frame_file(catalog, scratch, "catalogue")]
    known = {file.sha256 for file in manifest.inputs}
    listed = {(file.packed or file.path).resolve() for file in listing}
    files = [] if raw is None else input_files(raw, scratch, None)
    files = [file for file in files if (file.packed or file.path).resolve() not in listed]
    if old := [file for file in files if describe_input(file).sha256 in known]:
        logging.getLogger("mgmi").info(f"In the store already: {len(old):,} of the files.")
    files = [file for file in files if file not in old]
    if manifest.source == "shopify":
        encoding = str(manifest.settings["encoding"])
        products = [file for file in files if is_shopify_products(file, scratch, encoding)]
        files, listing = [file for file in files if file not in products], listing or products
    return files, listing


def is_shopify_products(file: InputFile, scratch: Path, encoding: str) -> bool:
    layout = find_layout(file, shopify.ORDERS | shopify.PRICED, scratch, encoding, ())
    return has_all(shopify.PRICED, layout.header)


def read_listing(job: Job, log: Log, files: list[InputFile]) -> pl.DataFrame:
    """Return the facts of a catalogue. Its readers match it to the items of the view `log`."""
    job.engine.view("log", "SELECT item_id FROM offers")
    if job.source == "shopify" and is_shopify_products(
        files[0], job.scratch, job.settings.encoding
    ):
        return shopify.read_products(job, job.layouts(files, shopify.PRODUCTS))
    return read_catalog(job, files, log.loaded.found)
