"""The server's limits, and its changes of run and of stock. Its supervisor is this process."""

import asyncio
import json
import logging
import os
import re
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import mgmi
from mgmi.cli.server import batching, create_app, sources, supervisor, worker
from mgmi.features.errors import InputError

HEAD = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n"


def until(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.01)
    pytest.fail("it never came about")


@pytest.fixture
def served(monkeypatch, caplog):
    """Serves while a function of a client runs, and then ends by SIGTERM, with no worker left."""
    monkeypatch.setattr(supervisor, "LOOK_SECONDS", 0.03)
    caplog.set_level(logging.INFO, "mgmi")

    def run(scenario, path, **options):
        def visit():
            url = until(lambda: re.search(r"http://\S+", caplog.text))[0]
            try:
                with httpx.Client(base_url=url, timeout=30, trust_env=False) as client:
                    scenario(client)
            finally:
                if signal.getsignal(signal.SIGTERM) != before:
                    os.kill(os.getpid(), signal.SIGTERM)

        before = signal.getsignal(signal.SIGTERM)
        with ThreadPoolExecutor(1) as thread:
            visiting = thread.submit(visit)
            mgmi.serve(path, port=0, **options)
        visiting.result()
        assert not workers()

    return run


def workers():
    """Those that have ended, or are ending, have no command line."""
    own, found = psutil.Process(), []
    for child in own.children():
        with suppress(psutil.Error):
            found += [child] * (child.cmdline() == own.cmdline())
    return found


def ask(client, **body):
    return client.post("/recommend", json=body).raise_for_status().json()


def listed(client):
    return {row["item_id"] for row in ask(client, k=99)["recommendations"]}


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30)


def test_a_promoted_run_takes_over_and_no_request_fails(served, boutique, tmp_path, caplog):
    out = shutil.copytree(boutique.run.store, tmp_path / "out")
    first, names, answers = out / "runs" / boutique.run.path.name, set(), []
    second, broken = (
        shutil.copytree(first, first.with_name(name)) for name in ("second", "broken")
    )
    mgmi.promote(first)

    def keep_asking(url, headers):
        with httpx.Client(base_url=url, headers=headers, timeout=30, trust_env=False) as client:
            while "done" not in names:
                answers.append(ask(client, items=["3"])["run"])
                time.sleep(0.01)

    def scenario(client):
        def count(name):
            return metrics(client)[(f"mgmi_{name}_total",)]

        with ThreadPoolExecutor(3) as threads:
            kinds = [{}, {}, {"Connection": "close"}]
            asking = [threads.submit(keep_asking, client.base_url, each) for each in kinds]
            try:
                until(lambda: len(answers) > 5)
                mgmi.promote(second)
                until(lambda: set(answers[-9:]) == {"second"})
                assert client.get("/health").json()["run"] == "second"

                (broken / "items.parquet").write_bytes(b"cut")
                (tmp_path / "live").write_text(json.dumps({"runs": ["second", "broken"]}))
                (tmp_path / "live").replace((out / "live.json").resolve())
                until(lambda: "does not load" in caplog.text)
                assert "items.parquet" in caplog.text and ask(client)["run"] == "second"
                mgmi.promote(out, back=True)
                until(lambda: count("reloads") == 2)

                os.kill(os.getpid(), signal.SIGHUP)
                until(lambda: count("reloads") == 3)
                (second / "run.json").write_bytes((second / "run.json").read_bytes() + b" ")
                until(lambda: count("reloads") >= 4)
                until(lambda: ask(client) and len(workers()) == 2)
            finally:
                names.add("done")
            for each in asking:
                each.result()
        counts = metrics(client)
        assert counts["mgmi_recommend_seconds_count",] >= len(answers)
        assert counts["mgmi_run_info", "mgmi", "second"] == 1
        assert counts["mgmi_data_age_seconds",] > 86_400

    served(scenario, out, workers=2)
    assert set(answers) == {first.name, "second"}


def test_stock_lists_are_read_again_and_a_worker_is_replaced(served, boutique, tmp_path, caplog):
    only, exclude = tmp_path / "only.csv", tmp_path / "exclude.txt"
    only.write_text("item_id\n1\n2\n3\ngone\n")
    exclude.write_text("2\n")

    def scenario(client):
        assert listed(client) == {"1", "3"} and 'such as "gone"' in caplog.text
        assert ask(client, only=[2, 3, 4])["recommendations"][0]["item_id"] == "3"
        only.write_text("item_id\n2\n4\n5\n")
        until(lambda: listed(client) == {"4", "5"})
        exclude.unlink()
        until(lambda: "Kept the earlier list for --exclude" in caplog.text)
        [old] = workers()
        os.kill(os.getpid(), signal.SIGHUP)
        until(lambda: ask(client) and old not in workers())
        assert listed(client) == {"4", "5"}
        exclude.write_text("5\n")
        until(lambda: listed(client) == {"2", "4"})
        [new] = workers()
        new.kill()
        until(lambda: "Another takes its place" in caplog.text)
        assert listed(client) == {"2", "4"}

    served(scenario, boutique.run.path, workers=1, only=only, exclude=exclude)


def test_a_stock_list_that_is_being_written_is_not_believed(boutique, tmp_path, monkeypatch):
    path, read_ids = tmp_path / "only.csv", sources.read_ids
    path.write_text("1\n2\n")
    stock = sources.Stock({"only": path}, None, "utf-8")
    stock.read("only", boutique)
    path.write_text("")
    assert stock.changed() == stock.changed() == []
    monkeypatch.setattr(sources, "EMPTY_SECONDS", -1)
    assert stock.changed() == ["only"]

    def overtaken(*arguments):
        ids = read_ids(*arguments)
        path.write_text("3\n4\n")
        return ids

    monkeypatch.setattr(sources, "read_ids", overtaken)
    with pytest.raises(InputError, match="changed while it was being read"):
        stock.read("only", boutique)
    assert stock.lists == {"only": ["1", "2"]}
    assert [stock.changed(), stock.changed()] == [[], ["only"]]


def test_connections_are_bounded_in_number_and_in_time(served, boutique, monkeypatch):
    for name, value in {
        "MAX_CONNECTIONS": 3,
        "GRACE_SECONDS": 0.7,
        "EXCHANGE_SECONDS": 1.5,
    }.items():
        monkeypatch.setattr(worker, name, value)

    def scenario(client):
        with ExitStack() as held:
            idle, half_head, half_body, extra = (
                held.enter_context(connect(client)) for _ in "1234"
            )
            half_head.sendall(HEAD[:20])
            half_body.sendall(HEAD + b"{")
            extra.sendall(HEAD + b"{}")
            assert extra.recv(999).startswith(b"HTTP/1.1 503")
            time.sleep(0.7)
            assert ask(client)["popular"]  # The earliest made way.
            assert [each.recv(1) for each in (idle, half_head, half_body)] == [b""] * 3
        with connect(client) as endless:
            endless.sendall(HEAD[:-2] + b"X: " + b"x" * worker.MAX_HEAD_BYTES)
            assert endless.recv(999).startswith(b"HTTP/1.1 400")
        with connect(client) as pending:
            pending.sendall(HEAD + b"{}")
            pending.recv(9999), time.sleep(0.1)
            pending.sendall(HEAD + b"{")
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.3)
            pending.sendall(b"}")
            assert b"connection: close" in b"".join(iter(lambda: pending.recv(9999), b""))
        until(lambda: not workers() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)

    served(scenario, boutique.run.path, workers=1)


def test_the_log_has_a_plain_line_and_never_holds_up_an_answer(served, boutique, monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(supervisor, "STDOUT", writing)

    def scenario(client):
        client.get("/%0A%1B[0m?user_id=u7")
        line = os.read(reading, 999).decode()
        assert re.fullmatch(r"\S+Z 127.0.0.1 GET /%0A%1B%5B0m 404 [\d.]+ms\n", line)
        until(
            lambda: (
                all(client.get("/" + "é" * 200).status_code == 404 for _ in range(20))
                and metrics(client)["mgmi_lost_log_lines_total",]
            )
        )

    served(scenario, boutique.run.path, workers=1)
    os.close(reading), os.close(writing)


def at_once(app, bodies, url="http://127.0.0.1", headers=None):
    """Send the bodies to an app in this process. Returns the answers in the order of their ends."""

    async def send():
        transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url=url, headers=headers) as client:
            sent = [asyncio.ensure_future(client.post("/recommend", json=each)) for each in bodies]
            return [await answer for answer in asyncio.as_completed(sent)]

    return asyncio.run(send())


def test_waiting_requests_share_a_pass_and_a_full_queue_refuses(boutique, monkeypatch):
    sizes, answer = [], boutique.answer

    def spy(requests):
        sizes.append(len(requests))
        assert all(each.k != 13 for each in requests)
        return answer(requests)

    monkeypatch.setattr(boutique, "answer", spy)
    monkeypatch.setattr(batching, "MAX_WAITING", 5)
    answers = at_once(create_app(boutique), [{"k": k} for k in range(10, 17)])
    assert sizes[0] == 5
    assert sorted(each.status_code for each in answers) == [200] * 4 + [500] + [503] * 2


def test_a_long_list_of_ids_lets_others_pass(boutique):
    long = {"only": [n + 0.5 for n in range(20_000)] + [4.0]}
    answers = [each.json() for each in at_once(create_app(boutique), [long, {"k": 2}])]
    assert [len(each["recommendations"]) for each in answers] == [2, 1]
    assert len(answers[1]["unknown_in_rules"]["only"]) == 20_000


@pytest.mark.parametrize(
    ("token", "address", "headers", "status"),
    [
        (None, "127.0.0.1", {}, 200),
        (None, "192.0.2.1", {}, 403),
        (None, "127.0.0.1", {"X-Forwarded-For": "192.0.2.1"}, 403),
        ("", "192.0.2.1", {"Authorization": "Bearer "}, 403),
        ("sé", "127.0.0.1", {}, 401),
        ("sé", "192.0.2.1", {"Authorization": "Bearer s"}, 401),
        ("sé", "192.0.2.1", {"Authorization": "bearer sé".encode()}, 200),
    ],
)
def test_a_user_needs_the_token_or_this_machine(boutique, token, address, headers, status):
    """The address is only what the app is told that it has. Nothing is sent over a network."""
    app, url = create_app(boutique, token), f"http://{address}"
    asked = {"items": [{"item_id": 3, "event": "cart"}], "predict": "purchase", "explain": True}
    assert at_once(app, [asked], url, headers)[0].status_code == 200
    [answer] = at_once(app, [asked | {"user_id": "u7"}], url, headers)
    assert answer.status_code == status
    if status == 200:
        assert answer.json()["recommendations"] == boutique.recommend(**asked, user_id="u7")
        assert answer.json()["unknown_user"] is False
