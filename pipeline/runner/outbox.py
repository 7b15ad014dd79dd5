"""Deliver notices with Apprise, each once to each recipient, and keep in `notices.json` what is sent or still due.

It is a file apart from the store, so that a run that cannot open the store can still say so.
"""

import copy
import hashlib
import logging
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from equita.pipeline.files import replacing
from equita.pipeline.progress import say, warn
from equita.schemas.errors import install_advice

_TIMEOUT_SECONDS = 20
_SLOW_ROUNDS = 100_000  # a URL may hold a weak password


class Notice(BaseModel):
    key: str  # what it tells of: one key is told once. Empty when that is over, but some recipient has not been told
    title: str = ""
    body: str = ""
    sent: bool = False  # to every recipient
    sent_to: list[str] = Field(default_factory=list)  # until then, the fingerprints of those that have it


class OutboxState(BaseModel):
    salt: str = Field(default_factory=secrets.token_hex)
    topics: dict[str, list[Notice]] = Field(default_factory=dict)


class Outbox:
    def __init__(self, path: Path) -> None:
        self._path, self._state = path, OutboxState()
        try:
            self._state = OutboxState.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            pass
        except (ValidationError, OSError):
            warn(f"{path} cannot be read, so notices that were already sent may be sent again.")

    def fingerprint(self, secret: str, slow: bool = True) -> str:
        """A salted hash, by which to know a URL or a cause again without keeping it."""
        rounds = _SLOW_ROUNDS if slow else 1
        return hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), self._state.salt.encode(), rounds).hex()

    def holds(self, topic: str, key: str) -> bool:
        return any(notice.key == key for notice in self._state.topics.get(topic, []))

    def post(self, topic: str, current: Iterable[Notice], drop_unsent: bool = False) -> None:
        """Add those of a topic's current notices that are new. Forget the others' keys, so that they can recur."""
        now: dict[str, Notice] = {}
        for notice in current:
            now.setdefault(notice.key, notice)
        earlier = self._state.topics.get(topic, [])
        kept = {old.key: old for old in earlier if old.key in now}
        unsent = (old for old in earlier if not (old.key in now or old.sent or drop_unsent))
        late = (old.model_copy(update={"key": ""}) for old in unsent)
        self._state.topics[topic] = [*late, *kept.values(), *(new for key, new in now.items() if key not in kept)]

    def deliver(self, variable: str) -> None:
        """Send what is due to the URLs in this environment variable. A recipient that fails waits for the next run."""
        due = [notice for notices in self._state.topics.values() for notice in notices if not notice.sent]
        with suppress(OSError):  # a full disk is a failure to tell of
            self._save()
        with _logging_off():
            services = _services(variable)
            failed = [
                f"{which}URL {number}"
                for number, (url, service) in enumerate(services.items() if due else (), 1)
                for which, name, own in _recipients(url, service)
                if not (own and self._send(due, url, name, own))
            ]
        for recipient in failed:
            warn(f"a notice could not be delivered to {recipient} of {variable}. The next run will try again.")
        if due and services and not failed:
            for notice in due:
                notice.sent, notice.title, notice.body, notice.sent_to = True, "", "", []
            say(f"Notices sent: {len(due)}")
        self._save()

    def _send(self, due: list[Notice], url: str, name: str, service: Any) -> bool:
        recipient = self.fingerprint(name)
        known_as = {recipient, recipient if name == url else self.fingerprint(url)}
        for notice in (notice for notice in due if known_as.isdisjoint(notice.sent_to)):
            try:
                if not service.notify(notice.body, notice.title, "warning", "text", timeout=_TIMEOUT_SECONDS):
                    return False
            except Exception:  # its text may hold the URL
                return False
            notice.sent_to.append(recipient)
            with suppress(OSError):
                self._save()
        return True

    def _save(self) -> None:
        with replacing(self._path, 0o600) as partial:
            partial.write_text(self._state.model_dump_json(indent=2), "utf-8")


def _services(variable: str) -> dict[str, Any]:
    """An Apprise object for each URL in the variable, or None for one that Apprise does not take."""
    try:
        from apprise import Apprise
        from apprise.utils.parse import parse_urls
    except ImportError:
        warn(f"no notice is sent, since [notify] needs Apprise. {install_advice('notify')}")
        return {}
    urls = parse_urls(os.environ.get(variable, "").strip())  # type: ignore[no-untyped-call]
    services: dict[str, Any] = dict.fromkeys(urls)
    if not services:
        warn(f"no notice is sent, since {variable} is not set. Put Apprise URLs in that environment variable.")
    for number, url in enumerate(services, 1):
        with suppress(Exception):  # its text may hold the URL
            service = Apprise()
            services[url] = service if service.add([url]) else None
            if "rto=" not in url:  # Apprise's own 4 seconds would have a slow service told again every night
                for server in service:
                    server.socket_read_timeout = _TIMEOUT_SECONDS
        if not services[url]:
            warn(f"URL {number} of {variable} is not one that Apprise takes. Check its form in Apprise's manual.")
    return services


def _recipients(url: str, service: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield each one's place in the URL, its name, and an Apprise object for it alone.

    Apprise fails a mail as a whole if one address is refused, so each address is a recipient of its own.
    """
    from apprise import Apprise
    from apprise.plugins.email import NotifyEmail

    if not (service and isinstance(mail := service[0], NotifyEmail) and mail.targets):
        yield "", url, service
        return
    for number, target in enumerate(mail.targets, 1):
        alone = copy.copy(mail)
        alone.targets = [target]
        yield f"address {number} in " * (len(mail.targets) > 1), target[1], Apprise(alone)


@contextmanager
def _logging_off() -> Iterator[None]:
    """Apprise and the HTTP libraries log URLs, which would reach the handlers of a program that calls `run`."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
