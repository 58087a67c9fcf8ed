"""Commands that manage the HTTP API's keys."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nextwatch.cli import options, output

if TYPE_CHECKING:
    from nextwatch.serving.http.keys import Key, Keys

app = typer.Typer(help="Create, list and revoke the HTTP API's keys.", no_args_is_help=True)


@app.command()
def create(
    context: typer.Context,
    role: Annotated[
        Literal["read", "write", "admin"],
        typer.Option(help="read recommends, write also adds rows, and admin also erases users."),
    ] = "read",
    name: Annotated[str, typer.Option(metavar="TEXT", help="Who it is for.")] = "",
    json: options.Json = False,
) -> None:
    """Make a key, and show it once. From the first key on, the server demands one."""
    key, secret = _keys(context).create(role, name)
    if json:
        return output.as_json(_summary(key) | {"key": secret})
    return output.say(
        f"{secret}\n\nThis {role} key is not kept, so copy it now. Send it as `Authorization: Bearer KEY`.\n"
        f"To revoke it: {options.command_in(context.obj)} keys revoke {key.id}"
    )


@app.command("list")
def list_(context: typer.Context, json: options.Json = False) -> None:
    """Show every key, oldest first, without its secret."""
    keys = [_summary(key) for key in _keys(context).current().values()]
    if json:
        return output.as_json({"keys": keys})
    if not keys:
        return output.say("There are no keys. `nextwatch keys create` makes one.")
    return output.table("Keys", list(keys[0]), (list(key.values()) for key in keys))


@app.command()
def revoke(
    context: typer.Context, key_id: Annotated[str, typer.Argument(metavar="ID")], json: options.Json = False
) -> None:
    """Refuse a key from the next call on, in running servers too."""
    key = _keys(context).revoke(key_id)
    return output.as_json(_summary(key)) if json else output.say(f"The key {key.id} is revoked.")


def _keys(context: typer.Context) -> Keys:
    from nextwatch.serving.http.keys import Keys

    return Keys(options.workspace(context))


def _summary(key: Key) -> dict[str, Any]:
    return key.model_dump(exclude={"sha256"})
