"""Daytona's project secrets: a sandbox sees a placeholder, and an allowed host the value."""

import re
import secrets
import time

from egress import matches_domain
from fleet import PAGE_SIZE
from shapes import check, expect, nullable, required
from web import Refusal, Reply, rfc3339

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,255}")
LABEL = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
# The look-ahead turns away IP literals.
DOMAIN = re.compile(rf"(?![0-9.]+$)(\*\.)?{LABEL}(\.{LABEL})+\.?")
SECRET = required(
    {
        "value": str,
        "allowed_domains": [re.compile(rf"\*|{DOMAIN.pattern}")],
        "description": nullable(str),
    },
    "value",
    "allowed_domains",
)


def attachment_shape(value, where):
    check(
        value, NAME if type(value) is str else required({"name": NAME, "env": NAME}, "name"), where
    )


def normal_domains(domains):
    return list(dict.fromkeys(domain.lower().removesuffix(".") for domain in domains))


class Secrets:
    def __init__(self, stored):
        self._stored = stored

    def table(self):
        return {
            "GET /secrets": self._list,
            "GET /secrets/search": self._list,
            "GET /secrets/{}": lambda _, name: Reply(200, _public(self._find(name))),
            "PUT /secrets/{}": self._set,
            "DELETE /secrets/{}": self._delete,
        }

    def attach(self, attachments):
        """The variables for a sandbox, and the secret that each placeholder stands for."""
        env, names = {}, {}
        for each in attachments:
            name = each if type(each) is str else each["name"]
            variable = name if type(each) is str else each.get("env", name)
            expect(name in self._stored, f"the secret {name!r}", "created before it is attached")
            expect(variable not in env, f"the variable {variable}", "bound to one secret")
            env[variable] = "dtn_secret_" + secrets.token_hex(16)
            names[env[variable]] = name
        return env, names

    def substitute(self, names, host, text):
        for placeholder, name in names.items():
            secret = self._stored.get(name)
            if secret and matches_domain(host, secret["allowed_domains"]):
                text = text.replace(placeholder, secret["value"])
        return text

    def _find(self, name):
        if name not in self._stored:
            raise Refusal(404, f"secret {name!r} not found")
        return self._stored[name]

    def _list(self, request):
        is_search = request.path.endswith("/search")
        request.allow_query("cursor", "limit", *["name_prefix"] * is_search)
        prefix = request.query.get("name_prefix", "")
        names = [name for name in sorted(self._stored) if name.startswith(prefix)]
        rest = [name for name in names if name > request.query.get("cursor", "")]
        page = rest[: min(request.whole_number("limit", 100, 1, 200), PAGE_SIZE)]
        body = {
            "secrets": [{**_public(self._stored[name]), "cursor": name} for name in page],
            "next_cursor": page[-1] if len(rest) > len(page) else None,
        }
        totals = {"total": len(names), "total_relation": "eq"} if is_search else {}
        return Reply(200, body | totals)

    def _set(self, request, name):
        body = check(request.json(), SECRET)
        check(name, NAME, "the secret's name")
        expect(0 < len(body["value"].encode()) <= 64 << 10, "body.value", "1 byte to 64 KiB")
        expect(body["allowed_domains"], "body.allowed_domains", "at least one host")
        earlier, now = self._stored.get(name, {}), rfc3339(time.time())
        if earlier and request.headers.get("If-None-Match") == "*":
            raise Refusal(412, f"secret {name!r} already exists", "SECRET_ALREADY_EXISTS")
        self._stored[name] = {
            "name": name,
            "value": body["value"],
            "allowed_domains": normal_domains(body["allowed_domains"]),
            "description": body.get("description"),
            "created_at": earlier.get("created_at", now),
            "updated_at": now,
        }
        return Reply(200, _public(self._stored[name]))

    def _delete(self, _, name):
        del self._stored[self._find(name)["name"]]
        return Reply(204)


def _public(secret):
    return {field: value for field, value in secret.items() if field != "value"}
