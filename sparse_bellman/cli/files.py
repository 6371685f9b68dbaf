"""The commands that work on model files: `convert` and `info`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sparse_bellman.cli import options
from sparse_bellman.cli.command import Command, load_source
from sparse_bellman.cli.options import NEW_FILE, build_from_options
from sparse_bellman.cli.output import validate_model_destination
from sparse_bellman.cli.terminal import (
    escape_text,
    format_fields,
    format_message,
    print_diagnostic,
    print_log_messages,
)
from sparse_bellman.errors import ModelError
from sparse_bellman.queries.registry import QUERIES
from sparse_bellman.queries.resolution import resolve_discount
from sparse_bellman.queries.result import encode_json
from sparse_bellman.queries.settings import Settings


@click.command(
    cls=Command,
    params=[
        options.MODEL,
        *options.select_settings("gamma", "discount_rate", "policy", "epsilon", "minimize"),
        *options.FILE,
    ],
    epilog=options.MODEL_HELP,
)
@click.argument("destination", metavar="OUT", type=NEW_FILE)
def convert(destination: Path, **given: Any) -> None:
    """Save a model as .npz, .mtx or .csv.

    With --policy, save the reward process of that policy instead.
    """
    from sparse_bellman.formats import save
    from sparse_bellman.queries.context import QueryContext
    from sparse_bellman.queries.description import count_transitions, get_discrete_model

    source, settings = options.build_source(given), build_from_options(Settings, given)
    validate_model_destination(destination, source.list_input_files() + settings.list_input_files())
    with print_log_messages(verbose=False):
        adapter = load_source(source, settings)
        if (
            settings.policy == "optimal"
            or adapter.is_continuous
            or settings.discount_rate is not None
        ):
            settings = resolve_discount(adapter, settings)
        elif settings.gamma is None:
            settings = replace(settings, gamma=adapter.stored_gamma)
        context = QueryContext(adapter, QUERIES["evaluate"], settings)
        applies_policy = settings.policy is not None or settings.epsilon
        model = context.build_process() if applies_policy else context.model
        save(destination, model)
    contents = f"{model.n_states:,} states, {count_transitions(model):,} transitions"
    try:
        _ = get_discrete_model(model).pairs.rewards
    except ModelError as error:  # Its message says why, and how to select rewards.
        contents += ", no rewards"
        print_diagnostic(format_message(f"Warning: saved without rewards: {error}"))
    click.echo(escape_text(f"wrote {destination}: {contents}"))


@click.command(
    cls=Command,
    params=[options.MODEL, *options.select_settings("discount_rate"), *options.FILE, options.JSON],
    epilog=options.MODEL_HELP,
)
def info(as_json: bool, **given: Any) -> None:
    """Describe a model: size, terminal states, components and memory."""
    from sparse_bellman.queries.description import describe_structure

    source = options.build_source(given)
    with print_log_messages(verbose=False):
        adapter = load_source(source, build_from_options(Settings, given))
        fields = describe_structure(adapter.get_model(None))
    discount = "discount_rate" if adapter.is_continuous else "gamma"
    fields[discount] = (
        adapter.stored_discount_rate if adapter.is_continuous else adapter.stored_gamma
    )
    fields["files"] = list(map(str, source.list_input_files()))
    if as_json:
        click.echo(encode_json(fields))
        return
    fields["labels"] = ", ".join(f"{name} ({count:,})" for name, count in fields["labels"].items())
    fields["variables"] = ", ".join(
        f"{name} ({low} to {high})" for name, (low, high) in fields["variables"].items()
    )
    fields["units"] = fields["units"] and "time (a continuous-time model)"
    fields["files"] = ", ".join(fields["files"])
    fields[discount] = "not stored" if fields[discount] is None else repr(fields[discount])
    click.echo(format_fields(fields))
