"""The service: routes, storage, live state, jobs, files and the command line."""
