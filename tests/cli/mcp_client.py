"""Calls `git pcc mcp` with the official client. Takes a JSON list of calls, and prints the tools and the results."""

import asyncio
import json
import os
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client


async def main():
    server = StdioServerParameters(command="git", args=["pcc", "mcp"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        tools = {tool.name: tool.input_schema for tool in (await session.list_tools()).tools}
        results = []
        for name, arguments in json.loads(sys.argv[1]):
            result = await session.call_tool(name, arguments)
            results.append(json.loads(result.content[0].text) | {"is_error": result.is_error})
    print(json.dumps({"tools": tools, "results": results}))


asyncio.run(main())
