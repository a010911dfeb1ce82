"""The library's part of the ``probebook`` command."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from probebook.inputs.places import InputError
from probebook.settings import SettingsError


class _Commands(TyperGroup):
    """Refuses a repeated option of any command. Typer would keep its last value without a word."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, words = super().resolve_command(ctx, args)
        if command is not None:
            trial = typer.Context(command, resilient_parsing=True, ignore_unknown_options=True)
            *_, given = command.make_parser(trial).parse_args(list(words))
            single = [p for p in given if not (p.multiple or getattr(p, "is_flag", False))]
            with plain_errors():
                refuse_repeats(parameter.opts[0] for parameter in single)
        return name, command, words


app = typer.Typer(
    cls=_Commands,
    help="Build or verify the book, run one of its chapters, or audit your own features.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers do the work.")
]


@contextmanager
def plain_errors(*others: type[Exception]) -> Iterator[None]:
    """Each command imports what it needs, since Jupyter's libraries take seconds to load."""
    expected: tuple[type[Exception], ...] = (SettingsError, InputError, OSError, *others)
    try:
        yield
    except expected as error:
        typer.echo(f"Error: {' '.join(str(error).splitlines())}", err=True)
        mistake = isinstance(error, SettingsError | InputError | FileExistsError)
        raise typer.Exit(2 if mistake else 1) from None


def refuse_repeats(options: Iterable[str]) -> None:
    for option, count in Counter(options).items():
        if count > 1:
            raise SettingsError(f"{option} is given more than once, but takes one value.")


@app.command()
def audit(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Features, texts, a treebank, or images.")],
    out: Annotated[Path, typer.Option(help="A new folder for the report and its tables.")],
    label: Annotated[str | None, typer.Option(help="The column of labels.")] = None,
    text: Annotated[str | None, typer.Option(help="The column of texts; needs --model.")] = None,
    model: Annotated[str | None, typer.Option(help="A Hugging Face name, or a folder.")] = None,
    group: Annotated[str | None, typer.Option(help="Rows that share it stay together.")] = None,
    split: Annotated[str | None, typer.Option(help="The column with your own split.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A column to leave out.")] = None,
    margin: Annotated[float, typer.Option(help="The nonlinear gain that matters.")] = 0.02,
    seed: Annotated[int, typer.Option(help="For every random choice.")] = 0,
    max_length: Annotated[int | None, typer.Option(help="Tokens read; 256 by default.")] = None,
    pooling: Annotated[str | None, typer.Option(help="mean, max, first or last.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    batch_size: Annotated[int, typer.Option(help="The most texts in one forward pass.")] = 8,
    scheduler: Scheduler = None,
    truncation_side: Annotated[str | None, typer.Option(help="Cut texts right or left.")] = None,
    precision: Annotated[str, typer.Option(help="float32, or the faster bfloat16.")] = "float32",
    revision: Annotated[str | None, typer.Option(help="The model's commit, branch or tag.")] = None,
    test: Annotated[Path | None, typer.Option(help="A second file, to test transfer on.")] = None,
    layers: Annotated[str | None, typer.Option(help="Such as 4,6; all by default.")] = None,
    task: Annotated[str, typer.Option(help="classification or regression.")] = "classification",
    control: Annotated[str | None, typer.Option(help="The types of a control task.")] = None,
    image: Annotated[str | None, typer.Option(help="The column of images; needs --model.")] = None,
) -> None:
    """Ask whether a label can be read from your features, and whether a line is enough."""
    from probebook.auditing.pipeline import Audit
    from probebook.auditing.settings import AuditSettings

    with plain_errors():
        given = {k: v for k, v in context.params.items() if k != "out" and v is not None}
        settings = AuditSettings.parse(given | {"out_dir": out})
        result = Audit.open(settings, progress=True)
        result.save(settings.destination())
        for note in result.notes:
            typer.echo(f"Note: {note}")
        for warning in result.warnings:
            typer.echo(f"Warning: {warning}")
        typer.echo(f"Verdict: {result.verdict}. {result.sentence}")
        if result.transfer_sentence:
            typer.echo(f"Transfer: {result.transfer_sentence}")
        typer.echo(f"Open {settings.destination() / 'report.html'}")


@app.command()
def apply(
    audit: Annotated[Path, typer.Argument(help="The folder of an audit.")],
    file: Annotated[Path, typer.Argument(help="New examples, of the kind that it read.")],
    out: Annotated[Path, typer.Option(help="The CSV file for the predictions.")],
    layer: Annotated[int | None, typer.Option(help="The probe's best by default.")] = None,
    text: Annotated[str | None, typer.Option(help="The column of texts, if it differs.")] = None,
    image: Annotated[str | None, typer.Option(help="The column of images, if it differs.")] = None,
    label: Annotated[str | None, typer.Option(help="A column of labels, to score with.")] = None,
    group: Annotated[str | None, typer.Option(help="The groups, for the score's interval.")] = None,
    model: Annotated[Path | None, typer.Option(help="The model's folder, if it moved.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Label new examples with the linear probe of an audit."""
    from probebook.auditing.application import apply_probe
    from probebook.auditing.probe_files import load_probe
    from probebook.storage.receipts import check_output, write_output

    with plain_errors():
        audit, file, out = (path.expanduser() for path in (audit, file, out))
        if out.is_dir() or out.suffix.lower() != ".csv":
            raise InputError(f"{out}: --out must name a file that ends in .csv.")
        check_output(out, [file])
        probe = load_probe(audit, layer, model=model, device=device)
        result = apply_probe(probe, file, text, image, label, group, audit)
        write_output(out, result.csv)
    for note in result.notes:
        typer.echo(f"Note: {note}")
    if score := result.evaluation:
        inverts = " The probe inverts: it does worse than guessing." if score.below_chance else ""
        typer.echo(f"Score: {score.metric} {score}.{inverts}")
    answered = (result.table.iloc[:, 1] != "").sum()
    typer.echo(f"Wrote {answered:,} predictions from layer {probe.layer} to {out}")


@app.command()
def compare(
    a: Annotated[Path, typer.Argument(help="The folder of an audit.")],
    b: Annotated[Path, typer.Argument(help="That of another, of the same examples.")],
    out: Annotated[Path, typer.Option(help="For the table and the figure.")] = Path("out/compare"),
    margin: Annotated[float, typer.Option(help="The difference that matters.")] = 0.02,
) -> None:
    """Give the paired difference between the linear probes of two audits."""
    from probebook.auditing import comparison

    with plain_errors():
        result = comparison.compare(a, b, margin=margin)
        result.save(out)
    for warning in result.warnings:
        typer.echo(f"Warning: {warning}")
    typer.echo("\n".join([*result.names, result.sentence]))
    typer.echo(f"Open {out / 'figures' / 'comparison.png'}")


@app.command()
def intervene(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="Texts: CSV, TSV, JSONL or Parquet.")],
    text: Annotated[str, typer.Option(help="The column of texts.")],
    concept: Annotated[str, typer.Option(help="The column of the concept to erase.")],
    model: Annotated[str, typer.Option(help="A Hugging Face name, or a folder.")],
    out: Annotated[Path, typer.Option(help="A new folder for the report and its tables.")],
    label: Annotated[str | None, typer.Option(help="Right answers; else the concept.")] = None,
    template: Annotated[str | None, typer.Option(help="For a language model; has {text}.")] = None,
    words: Annotated[str | None, typer.Option(help="Its answers, as in bad,good.")] = None,
    layers: Annotated[str | None, typer.Option(help="Such as 4,6; all by default.")] = None,
    group: Annotated[str | None, typer.Option(help="Rows that share it stay together.")] = None,
    split: Annotated[str | None, typer.Option(help="The column that marks test rows.")] = None,
    margin: Annotated[float, typer.Option(help="The smallest cost that matters.")] = 0.02,
    seed: Annotated[int, typer.Option(help="For every random choice.")] = 0,
    max_length: Annotated[int | None, typer.Option(help="Tokens read; 256 by default.")] = None,
    precision: Annotated[str, typer.Option(help="float32, or the faster bfloat16.")] = "float32",
    revision: Annotated[str | None, typer.Option(help="The model's commit, branch or tag.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Ask whether a model relies on a concept, by erasing it inside the running model."""
    from probebook.interventions.question import read_question
    from probebook.interventions.settings import InterventionSettings
    from probebook.storage.runs import check_inputs_stay, check_replaceable

    with plain_errors():
        check_replaceable(out.expanduser(), InterventionSettings.chapter)
        check_inputs_stay(out.expanduser(), [file])
        given = {k: v for k, v in context.params.items() if k in InterventionSettings.model_fields}
        settings = InterventionSettings.parse(
            given | {"words": words and words.split(","), "out_dir": out}
        )
        question = read_question(file.expanduser(), text, concept, label, group, split)
        from probebook.interventions.pipeline import answer  # Mistakes show before torch loads.

        result = answer(question, settings, progress=True)
        result.save(out)
        for kind, lines in (("Note", result.notes), ("Warning", result.warnings)):
            for line in lines:
                typer.echo(f"{kind}: {line}")
        typer.echo(f"Verdict: {result.verdict}. {result.sentence}")
        typer.echo(f"Open {out / 'report.html'}")
