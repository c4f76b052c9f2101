"""E2B's `network` settings: their shape, what they let out, and the headers they add."""

import re

from egress import covers_routed_hosts, matches_domain, parse_network
from shapes import check, expect, mapping, nullable

EVERYWHERE = "0.0.0.0/0"
DOMAIN = re.compile(r"(?=.{1,128}$)(\*\.)?[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
HEADERS = mapping(re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]{1,64}"), re.compile(r"[^\r\n]{0,2048}"))
EGRESS = {
    "allowOut": [str],
    "denyOut": [str],
    "dnsServers": [str],
    "rules": mapping(DOMAIN, [{"transform": {"headers": HEADERS}}]),
}
INGRESS = {
    "allowPublicTraffic": nullable(bool),
    "exposeLocalhostPorts": nullable(bool),
    "maskRequestHost": str,
    "httpsPorts": [range(1, 65536)],
}


def network_shape(other_fields):
    def shape(network, where):
        check(network, EGRESS | other_fields, where)
        for name in ("denyOut", "dnsServers"):
            addresses = all(map(parse_network, network.get(name, [])))
            expect(addresses, f"{where}.{name}", "addresses, not domains")
        domains = [entry for entry in network.get("allowOut", []) if not parse_network(entry)]
        check(domains, [DOMAIN], f"the domains of {where}.allowOut")
        denies_the_rest = EVERYWHERE in network.get("denyOut", [])
        expect(denies_the_rest or not domains, f"{where}.denyOut", f"{EVERYWHERE} beside domains")
        rules = network.get("rules", {})
        expect(len(rules) <= 10, f"{where}.rules", "for at most 10 domains")
        for domain, entries in rules.items():
            expect(len(entries) <= 1, f"{where}.rules.{domain}", "at most one rule")
            expect(len(_headers(entries)) <= 20, f"{where}.rules.{domain}", "at most 20 headers")

    return shape


def allows(network, internet, host):
    allowed = network.get("allowOut", [])
    if matches_domain(host, allowed) or covers_routed_hosts(allowed):
        return True
    return internet and not covers_routed_hosts(network.get("denyOut", []))


def transform(network, host, headers):
    rules = {domain.lower(): entries for domain, entries in network.get("rules", {}).items()}
    matching = [domain for domain in rules if matches_domain(host, [domain])]
    if not matching:
        return headers
    added = _headers(rules[host if host in rules else max(matching, key=len)])
    replaced = set(map(str.lower, added))
    return [item for item in headers if item[0].lower() not in replaced] + list(added.items())


def _headers(entries):
    return entries[0].get("transform", {}).get("headers", {}) if entries else {}
