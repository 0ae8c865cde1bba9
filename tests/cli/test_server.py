import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from mgmi.cli.server import MAX_BODY_BYTES, MAX_ITEMS, MAX_K


@pytest.fixture(scope="module")
def server(shop):
    """The real command. It must stop on Ctrl-C, having printed no traceback."""
    arguments = [sys.executable, "-m", "mgmi.cli", "serve", shop.path, "--port=0"]
    arguments.append("--allow-host=shop.test")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = (re.search(r"http://\S+", line) for line in process.stderr)
            url = next(filter(None, said))[0]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                client.pid = process.pid
                yield client
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_it_listens_on_this_machine_alone(server, recommender):
    sockets = psutil.Process(server.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
    health = server.get("/health").json()
    assert health["status"] == "ok" and health["items"] == len(recommender.ids)
    for host, status in [("localhost:1", 200), ("shop.test", 200), ("elsewhere.test", 400)]:
        assert server.get("/health", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "question",
    [
        {"items": ["007", "gone", "é<b>"]},
        {"items": [7, "=1+1"], "k": 3, "exclude": ["007"], "exclude_seen": True},
        {"items": ["7"], "only": ["007", "a,b|c", "gone"]},
        {"items": ["7"], "only": []},
        {"items": ["7"], "per_category": 1, "max_price": 9, "include_last": True, "explain": True},
        {"items": ["gone"]},
        {"items": []},
        {"items": ["7"] * MAX_ITEMS, "k": MAX_K},
    ],
)
def test_answers_equal_the_python_api(server, recommender, question):
    answer, expected = server.post("/recommend", json=question), recommender.recommend(**question)
    assert answer.json() == {
        "recommendations": [pytest.approx(row, abs=1e-4) for row in expected],
        "unknown": expected.unknown,
        "unknown_in_rules": expected.unknown_in_rules,
        "popular": expected.popular,
        "run": recommender.run.path.name,
    }


def test_one_number_is_one_id(server):
    def answer(seven):
        body = {"items": [seven], "only": ["007", seven], "include_last": True}
        return server.post("/recommend", json=body).json()

    assert {row["item_id"] for row in answer("7")["recommendations"]} == {"7", "007"}
    assert answer(7) == answer(7.0) == answer("7.0") == answer("'7") == answer("7")
    assert answer(7.5)["unknown"] == ["7.5"]
    assert "rounded" in server.post("/recommend", json={"items": [1.5e18]}).text


def test_clients_at_once_get_their_own_answers(server, recommender):
    def ask(item):
        answer = server.post("/recommend", json={"items": [item], "k": len(item)}).json()
        return [row["item_id"] for row in answer["recommendations"]]

    items = recommender.ids[:32]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(ask, items)) == list(map(ask, items))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"items": ["7"] * (MAX_ITEMS + 1)}, "items: List should have at most 1000"),
        ({"items": [], "k": MAX_K + 1}, "k: Input should be less than or equal to 1000"),
        ({"items": [], "k": 0}, "k: "),
        ({"items": [], "k": True}, "k: "),
        ({"items": [], "k": float("nan")}, "k: "),
        ({"items": "007"}, "items: "),
        ({"min_price": 2, "max_price": 1}, "no price lies"),
        ({"items": [{"item_id": 1, "time": "noon"}]}, "unreadable"),
        ({"items": ["7", None]}, "items.1: "),
        ({"items": [], "exlude": []}, "exlude: "),
        ({"items": [{"item": 1}]}, 'items.0: Input should be an id, or as {"item_id"'),
        ({"items": ["\ud800"]}, "Invalid JSON"),
        (b"", "Invalid JSON"),
        (b"\xff", "Invalid JSON"),
        pytest.param(b"[" * 100_000, "Invalid JSON", id="deep"),
    ],
)
def test_a_bad_question_is_told_why(server, body, message):
    answer = server.post("/recommend", content=json.dumps(body) if type(body) is dict else body)
    assert answer.status_code == 422 and message in answer.json()["detail"]


def test_the_body_limit_holds_with_and_without_a_length(server):
    body = b'{"items": []}'.ljust(MAX_BODY_BYTES)
    assert server.post("/recommend", content=body).status_code == 200
    for content in (body + b" ", iter([body, b" "])):
        answer = server.post("/recommend", content=content)
        assert answer.status_code == 413 and "1,048,576 bytes" in answer.text


def test_a_client_that_stalls_or_leaves_holds_up_nobody(server):
    with socket.create_connection(("127.0.0.1", server.base_url.port)) as stalled:
        stalled.sendall(
            b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        )
        assert server.get("/health").is_success
    assert server.get("/health").is_success


def test_the_docs_work_offline(server, browser):
    call = server.get("/openapi.json").json()["paths"]["/recommend"]["post"]
    fields = call["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert fields["items"]["maxItems"] == MAX_ITEMS and fields["k"]["maximum"] == MAX_K
    assert "$ref" not in json.dumps(fields)

    def send(field, text, shown):
        browser.value(f"document.querySelector('{field}').value = {json.dumps(text)}")
        browser.value("document.querySelector('button').click()")
        browser.wait_for(shown)
        return browser.value("document.querySelector('form').innerText")

    browser.open(f"{server.base_url}/")
    browser.wait_for("list of (string or integer or number or object)")
    shown = send("input", "", "200 OK")
    assert '"popular": false' in shown and '"unknown": []' in shown and '"reason"' in shown
    assert browser.complaints() == []
    assert {httpx.URL(url).netloc for url in browser.requests()} == {server.base_url.netloc}
    assert "recommendations" not in send("textarea", json.dumps({"x" * 300: 1}), "not permitted")
    fits = "each => each.scrollWidth <= each.clientWidth"
    assert browser.value(f"[...document.querySelectorAll('html, pre')].every({fits})")
    browser.value("window.fetch = () => Promise.reject(new Error('cut off'))")
    assert "422" not in send("textarea", "{}", "No answer")


def test_behind_a_proxy_a_user_needs_a_token(server):
    assert server.post("/recommend", json={"user_id": "u1"}).status_code == 403


def test_a_taken_port_is_refused(server, command, shop):
    refused = command("serve", shop.path, "--port", server.base_url.port, code=2)
    assert "Try another --host or --port" in refused.err
