"""`reknit console`: print the console's link."""

from urllib.parse import quote

from reknit import settings
from reknit.errors import ReknitError
from reknit.util import paths
from reknit_services.cli.display import exports, say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.console.access import Tokens


def command(*, otel: bool = False, options: Options = DEFAULTS) -> None:
    """Print the console's link, and the address and token for agents that use HTTP.

    Args:
        otel: Print the variables for an OpenTelemetry exporter: `eval "$(reknit console --otel)"`.
    """
    if not paths.console_file().exists():
        raise ReknitError("The console has not run on this machine. Start it with `reknit up`.")
    link = paths.console_file().read_text()
    address, token = link.partition("/?")[0], Tokens.of(settings.load(options.folder).console).intake
    if otel:
        variables = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{address}/v1/traces",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"Authorization={quote(f'Bearer {token}')}",
        }
        options.show(variables, exports)
        return
    link = address if paths.is_agent() else link  # the link's own token is the operator's
    options.show(
        {"link": link, "url": address, "intake_token": token},
        lambda _: say(f"Console: {link}\nAgents:  {address}/v1/, with `Authorization: Bearer {token}`"),
    )
