"""Ollaya as an MCP server, on the official SDK. It is a client of the HTTP API."""
