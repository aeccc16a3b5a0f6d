"""`dpngram status`."""

import json
from dataclasses import asdict

import click


@click.command("status")
@click.argument("run")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(run: str, as_json: bool) -> None:
    """Show the progress of RUN, even while it runs on another host."""
    from dpngram.arrays.time_units import format_duration
    from dpngram.storage.job_status import status

    job_status = status(run)
    if as_json:
        return click.echo(json.dumps(asdict(job_status)))
    remaining = f", {format_duration(job_status.seconds_left)} left" if job_status.seconds_left else ""
    lines = {
        "state": job_status.state + (f" on {job_status.host}" if job_status.state == "running" else ""),
        "stage": f"{job_status.stage}, {job_status.share:.0%}{remaining}"
        if job_status.state != "finished"
        else None,
        "recordings": job_status.recordings or None,
        "tiles": f"{job_status.tiles_done} of {job_status.tiles} ({job_status.tiles_done / job_status.tiles:.0%})"
        if job_status.tiles
        else None,
        "terms": job_status.terms,
        "error": job_status.error,
        "dashboard": job_status.dashboard,
    }
    click.echo("\n".join(f"{key:<11}{value}" for key, value in lines.items() if value is not None))
    if job_status.state in ("interrupted", "failed", "stopped"):
        condition = ", without --until," * (job_status.state == "stopped")
        click.echo(f"The same `dpngram discover` command{condition} resumes it.")
