"""FastMCP's proxy with its defaults, for the benchmark. Takes the server's URL and an address to listen on."""

import sys

from fastmcp.server import create_proxy

host, port = sys.argv[2].split(":")
# The banner looks for a newer version on the network.
create_proxy(sys.argv[1]).run("http", host=host, port=int(port), show_banner=False, log_level="warning")
