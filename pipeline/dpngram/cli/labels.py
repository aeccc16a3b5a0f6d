"""`dpngram labels`."""

import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from dpngram.labels.state import LabelState


@click.command("labels")
@click.argument("run_path", metavar="RUN")
@click.option(
    "--add", "paths", multiple=True, metavar="F", help="Add a labels file, a backup, or another run's labels."
)
@click.option("--tier", metavar="NAME", help="The tier that holds the labels.")
@click.option(
    "--list",
    "listing",
    type=click.Choice(["orphans", "conflicts", "history"]),
    help="Print as CSV the labels whose sound has gone, those that lost to another's, or all edits.",
)
@click.option("--restore", "edit_ids", multiple=True, metavar="ID", help="Make a listed edit current again.")
@click.option("--undo", "change_ids", multiple=True, metavar="CHANGE", help="Cancel a listed change.")
@click.option("--save", metavar="F", help="Write a backup of the whole log (.zip), or a labels file (.csv).")
def command(
    run_path: str,
    paths: tuple[str, ...],
    tier: str | None,
    listing: str | None,
    edit_ids: tuple[str, ...],
    change_ids: tuple[str, ...],
    save: str | None,
) -> None:
    """Count, add, list or save the labels of RUN."""
    from dpngram.discovery.output_files import update_outputs
    from dpngram.formats.csv_files import write_csv
    from dpngram.labels import actions, check_tier, history
    from dpngram.labels.saving import check_save_path, save_labels
    from dpngram.labels.sources import add_labels, check_labels
    from dpngram.run import Run

    check_tier(paths or None, tier)
    if save:
        check_save_path(save)
    run = Run.open(run_path)
    for path in paths:
        check_labels(path, tier, run)
    state = run.open_labels()
    state.log.verify()
    for path in paths:
        click.echo(f"{path}: {add_labels(state, path, tier):,} new", err=True)
    for change_id in change_ids:
        actions.undo(state, change_id)
    for edit_id in edit_ids:
        actions.restore(state, edit_id)
    if (paths or change_ids or edit_ids) and state.is_persistent:
        update_outputs(run)
    if save:
        count = save_labels(state, save)
        click.echo(
            f"Wrote {count:,} {'row' if save.lower().endswith('.csv') else 'change'}(s) to {save}", err=True
        )
    if listing:
        table = getattr(history, f"list_{listing}")(state)
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
        write_csv(sys.stdout, list(table.columns()), table.rows())
    else:
        _print_summary(state)


def _print_summary(state: "LabelState") -> None:
    from dpngram.labels.history import list_conflicts, list_orphans
    from dpngram.labels.view import Status

    view = state.view
    counts = {
        "Words": len(set(view.get_labels(view.active.term)) - {""}),
        "Confirmed occurrences": len(view.confirmed),
        "Inferred occurrences": int((view.active.status == Status.INFERRED).sum()),
        "Struck or rejected spans": len(view.struck) + len(view.rejected),
        "Corrected sentences": len(view.sentences),
        "Orphans, whose sound has gone": len(list_orphans(state)),
        "Conflicts": len(list_conflicts(state)),
        "Corrupt changes": len(state.corrupt),
    }
    for name, count in counts.items():
        click.echo(f"{name}: {count:,}")
