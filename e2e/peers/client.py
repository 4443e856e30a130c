"""Takes the steps in argv[1] with the official Python SDK, and prints what came back as JSON."""

import asyncio
import json
import sys

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

JOB = json.loads(sys.argv[1])


async def elicit(_context, params):
    if params.message.startswith("Picket:"):
        return types.ElicitResult(action="accept", content={"approve": True})
    return types.ElicitResult(action="decline")


async def sample(_context, _params):
    content = types.TextContent(type="text", text="sampled")
    return types.CreateMessageResult(role="assistant", model="m", content=content)


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri=JOB["root"], name="root")])


def server():
    if "url" in JOB:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {JOB['token']}"}, timeout=60, trust_env=False)
        return streamable_http_client(JOB["url"], http_client=http)
    return StdioServerParameters(command=JOB["command"][0], args=JOB["command"][1:], env=JOB.get("env"))


async def take(client, method, params):
    if method == "completion/complete":
        params["ref"] = types.PromptReference(**params["ref"])
    methods = {
        "tools/list": client.list_tools,
        "tools/call": client.call_tool,
        "prompts/list": client.list_prompts,
        "prompts/get": client.get_prompt,
        "resources/list": client.list_resources,
        "resources/templates/list": client.list_resource_templates,
        "resources/read": client.read_resource,
        "completion/complete": client.complete,
    }
    try:
        return (await methods[method](**params)).model_dump(mode="json", by_alias=True, exclude_none=True)
    except MCPError as error:
        return {"failed": str(error)}


async def main():
    mode = "legacy" if JOB["era"] == "handshake" else "auto"
    callbacks = {"elicitation_callback": elicit, "sampling_callback": sample, "list_roots_callback": list_roots}
    async with Client(server(), mode=mode, **callbacks) as client:
        results = [await take(client, method, params) for method, params in JOB["steps"]]
        print(json.dumps({"revision": client.protocol_version, "results": results}))


asyncio.run(main())
