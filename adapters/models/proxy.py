"""The proxy that the environment names for an endpoint.

Left to itself, aiohttp would look this up for each request, and read keys from `.netrc`.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import quote, unquote_to_bytes, urlsplit
lazy from urllib.request import getproxies, proxy_bypass

from germline.adapters.models.route import Route


def find_proxy(route: Route) -> str | None:
    if route.local:
        return None
    address, proxies = urlsplit(route.base_url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.netloc):
        return None
    if any(_covers(each.strip(), route.host) for each in proxies.get("no", "").split(",")):
        return None
    return _spelt_for_aiohttp(proxy if "://" in proxy else f"http://{proxy}")


def _covers(exemption: str, host: str) -> bool:
    """What other clients take and urllib does not: a `*` among names, bare IPv6 and ranges."""
    with suppress(ValueError):
        return exemption == "*" or ip_address(host) in ip_network(exemption, strict=False)
    return False


def _spelt_for_aiohttp(proxy: str) -> str:
    """It sends a name and password as Latin-1, so each of their bytes must be one such letter."""
    scheme, _, rest = proxy.partition("://")
    login, at, host = rest.rpartition("@")
    octets = unquote_to_bytes(login.encode(errors="surrogateescape"))
    return f"{scheme}://{quote(octets.decode('latin-1'), safe=':')}{at}{host}"
