"""The routes, grouped by feature. Each is thin."""
