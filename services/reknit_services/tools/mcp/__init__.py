"""The MCP server, and the Agent Skill that explains it. Only `server` needs the `mcp` extra."""
