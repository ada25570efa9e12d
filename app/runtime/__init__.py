"""The processes of a server, with their logs, metrics and memory."""
