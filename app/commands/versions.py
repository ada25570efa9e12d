"""`models list`, `activate`, `export` and `import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from tastegraph.app.commands.options import connect
from tastegraph.app.commands.terminal import print_table

group = Typer(help="List, activate, export and import model versions.", no_args_is_help=True)

Version = Annotated[int, Argument(min=0, max=2**31 - 1)]


@group.command("list")
def list_() -> None:
    """Show every version, and which is active."""
    from tastegraph.app.domain.values import SECOND, format_timestamp
    from tastegraph.app.storage.revisions import read_state
    from tastegraph.app.storage.versions import list_versions

    with connect()[1].read() as connection:
        active, versions = read_state(connection).active_version, list_versions(connection)
    if not versions:
        print("There are no versions yet, so the starter model answers. `tastegraph train` makes one.")
        return
    rows = [
        [
            f"{each.version}{' (active)' if each.version == active else ''}",
            format_timestamp(each.created_at // SECOND * SECOND),
            (", ".join(each.members) or "starter") + ("" if each.origin_token else " (from other data)"),
            each.metrics.get("ratings"),
            _best(each.metrics.get("held_out_rmse", {})),
            {True: "passed", False: "held back", None: None}[each.metrics.get("gate", {}).get("passed")],
        ]
        for each in versions
    ]
    print_table(["Version", "Created", "Models", "Ratings", "Best held-out RMSE", "Gate"], rows)


def _best(errors: dict[str, float]) -> str | None:
    """With its model's name: a version that retrained one member has that one's error alone."""
    return next((f"{errors[name]:.4f} ({name})" for name in sorted(errors, key=errors.__getitem__)), None)


@group.command()
def activate(version: Version) -> None:
    """Switch every server to a version, newer or older."""
    from tastegraph.app.training import checkpoints

    checkpoints.activate(connect()[1], version)
    print(f"Version {version} is active.")


@group.command()
def export(version: Version, path: Path) -> None:
    """Write a version's checkpoint to a file."""
    from tastegraph.app.training import checkpoints

    checkpoints.export_file(connect()[1], version, path)
    print(f"Wrote version {version} to {path}.")


@group.command("import")
def import_(path: Path) -> None:
    """Add a checkpoint file as a new version. It becomes active if no other is."""
    from tastegraph.app.training import checkpoints

    version, whole, activated = checkpoints.import_file(connect()[1], path)
    if not whole:
        print("It was trained on another database, so only its IGMC was imported.")
    next_step = "It is active." if activated else f"Switch to it with `tastegraph models activate {version}`."
    print(f"Imported as version {version}. {next_step}")
