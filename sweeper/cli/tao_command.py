"""The arguments and output of `tao show`, `tao apply` and `tao sweep`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from sweeper.cli import options

app = typer.Typer(
    help="Read an NVIDIA TAO spec, write a pick into it, or sweep TAO.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_Spec = Annotated[Path, typer.Argument(metavar="SPEC", help="A TAO training spec.")]
_Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="Where to write.")]


@app.command()
def show(path: _Spec, as_json: options.AsJson = False) -> None:
    """Print a spec's knobs under sweeper's names, and the known traps that apply to it."""
    from sweeper.base.text import counted, some_of
    from sweeper.cli.terminal import terminal
    from sweeper.tao.spec import read_spec
    from sweeper.tools.tao.overview import knob_rows, spec_document

    spec = read_spec(path)
    document = spec_document(spec)
    with terminal(as_json) as out:
        if as_json:
            out.json(document)
            return
        version = f", TAO {spec.network.version}" if spec.network.version else ""
        epochs = f", {counted(spec.epochs, 'epoch')}" if spec.epochs else ""
        out.line(f"{spec.network.name}{version}{epochs}", "bold")
        out.line()
        out.table(("Knob", "Value", "Line", "Key"), knob_rows(spec))
        out.line()
        out.prose(f"Classes: {some_of(document['classes'], 12) or 'none'}")
        for data in document["data"]:
            here = "" if data["host_path"] == data["path"] else f"  (here: {data['host_path']})"
            out.line(f"{data['split']} {data['kind'].replace('_', ' ')}: {data['path']}{here}")
        if document["traps"]:
            out.line()
            out.line("Traps", "bold")
        for trap in document["traps"]:
            out.prose(f"- {f'Line {line}: ' if (line := trap['line']) else ''}{trap['text']}")
        out.line()
        command = ["sweeper", "diagnose", spec.network.task, "--spec", str(path)]
        out.line(f"Why it is slow:  {shlex.join(command)}")


@app.command()
def apply(
    path: _Spec,
    output: _Output,
    origin: Annotated[
        Path | None,
        typer.Option("--from", metavar="SWEEP|CONFIG", help="The pick to write in."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KNOB=VALUE", help="A knob, or a dotted key of the spec."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=100_000, help="In place of the spec's.")
    ] = None,
    with_lr: Annotated[
        bool, typer.Option("--with-lr", help="Also write a learning rate tuned on another model.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a pick or some values into a spec, and change nothing else."""
    from sweeper.base.text import counted
    from sweeper.cli.terminal import terminal
    from sweeper.config.knobs import format_knobs
    from sweeper.tools.tao.run import ApplyDocument, apply_to_spec

    applied = apply_to_spec(path, origin, assignments or (), epochs, with_lr, output)
    document: ApplyDocument = {
        "output": str(output),
        "network": applied.spec.network.name,
        "knobs": applied.spec.knobs,
        "changes": applied.changes,
        "flags": applied.flags,
        "no_setting": applied.no_setting,
        "notes": applied.notes,
    }
    with terminal(as_json) as out:
        if as_json:
            out.json(document)
            return
        out.line(f"Wrote {output}, with {counted(len(applied.changes), 'change')}.", "bold")
        for edit in applied.changes:
            out.line(f"  {edit['key']}: {edit['old'] or '(absent)'} -> {edit['new']}")
        if applied.flags:
            out.line(f"Add to TAO's command line:  {' '.join(applied.flags)}")
        if applied.no_setting:
            out.prose(f"TAO has no setting for: {format_knobs(applied.no_setting)}", "yellow")
        for note in applied.notes:
            out.prose(note)


@app.command()
def sweep(
    path: _Spec,
    output: _Output,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="TAO's Docker image, if not the usual one.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a sweep file that runs TAO itself, in Docker, on this spec."""
    from sweeper.cli.terminal import terminal
    from sweeper.tools.tao.run import write_sweep_file

    document = write_sweep_file(path, image, output)
    with terminal(as_json) as out:
        out.json(document)
        for note in document["notes"]:
            out.prose(note, "yellow")
        command = shlex.join(["sweeper", "run", str(output), "--budget", "8h"])
        out.line(f"Look it over, then:  {command}")
