"""Notices by mail, through a mail server of the test's own."""

import socketserver
import threading
from email import message_from_bytes

import pytest

from equita.pipeline.runner.outbox import Notice, Outbox


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            answer = b"250 ok"
            if line.upper().startswith(b"RCPT"):
                name = line.partition(b"<")[2].partition(b"@")[0].decode()
                answer = b"550 no such user" if name in self.server.unknown else answer
            elif line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                mail = message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.server.delivered.append((name, mail["Subject"]))
            self.wfile.write(answer + b"\r\n")


@pytest.fixture
def server():
    with socketserver.TCPServer(("127.0.0.1", 0), Mailbox) as server:
        server.unknown, server.delivered = {"ex"}, []
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_a_refused_address_keeps_no_notice_from_the_others_and_has_none_repeated(server, tmp_path, monkeypatch, capsys):
    def night(titles, names):
        to = "&to=" + ",".join(f"{name}@example.org" for name in names)
        monkeypatch.setenv("URLS", f"mailto://127.0.0.1:{server.server_address[1]}?from=equita@example.org{to}")
        outbox = Outbox(tmp_path / "notices.json")
        outbox.post("incidents", [Notice(key=title, title=title, body="testo") for title in titles])
        outbox.deliver("URLS")
        return capsys.readouterr().err

    night("ab", ["anna", "ex", "zeno"])
    said = night("abc", ["anna", "ex", "zeno"])
    assert said.count("could not be delivered to address") == 1 and "example.org" not in said
    assert "Notices sent: 3" in night("abc", ["anna", "zeno"])
    assert sorted(server.delivered) == [(name, title) for name in ("anna", "zeno") for title in "abc"]
