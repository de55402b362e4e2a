"""A proxy between an MCP client and its server, which records tool calls and refuses quarantined ones."""
