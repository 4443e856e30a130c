"""FastMCP's proxy, for the benchmark. Takes the server's URL and an address to listen on."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.server import create_proxy


async def main(url: str, address: str) -> None:
    host, port = address.split(":")
    # Given only the URL, it would connect again for every call, and be several times slower.
    async with Client(url) as client:
        # The banner looks for a newer version on the network.
        await create_proxy(client).run_http_async(host=host, port=int(port), show_banner=False, log_level="warning")


asyncio.run(main(*sys.argv[1:]))
