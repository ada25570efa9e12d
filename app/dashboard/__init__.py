"""The dashboard: static pages, with no build step, that call the HTTP API."""
