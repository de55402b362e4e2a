"""`reknit settings`: show or publish the settings."""

from cyclopts import App

from reknit import settings
from reknit.diagnosis import Redactor
from reknit.runtime import fleet_settings
from reknit_services.cli.display import say, table
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools import agent_rights
from reknit_services.tools.target import Target

command = App(name="settings", help="Show the settings in force, or make this workspace's the fleet's.")


@command.default
async def show(*, options: Options = DEFAULTS) -> None:
    in_force = settings.load(options.folder)
    async with await options.connect() as bus:
        if fleet := await fleet_settings.current(bus):
            in_force = in_force.under(fleet)
    options.show(
        Redactor().value(in_force.model_dump(mode="json", exclude={"notify": {"urls"}}))
        | {"project": options.labels.project},
        lambda values: table(
            ("Setting", "Value"),
            [
                ("project", values.pop("project")),
                *(
                    (f"{name}.{key}", value)
                    for name, section in values.items()
                    for key, value in section.items()
                ),
            ],
        ),
    )


@command.command
async def publish(*, where: Target = DEFAULTS) -> None:
    """Apply this workspace's reknit.toml to the whole fleet, without a restart."""
    agent_rights.check("`reknit settings publish`")
    mine = settings.load(where.folder)
    async with await where.connect() as bus:
        await fleet_settings.offer(bus, mine, where.workspace_id, insist=True)
    say("The fleet now uses this workspace's settings.")
