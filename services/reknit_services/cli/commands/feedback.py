"""`reknit feedback`: send a person's feedback."""

from reknit.model.outcomes import FEEDBACK, Feedback, FeedbackKind
from reknit.util import codec, names, paths
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.feedback import detection


async def command(
    text: str,
    *,
    role: str | None = None,
    node: str | None = None,
    order: str | None = None,
    kind: FeedbackKind | None = None,
    options: Options = DEFAULTS,
) -> None:
    """Pass on what a person said to an agent.

    Args:
        role: The agent's role. By default the order's, or the node's only one, or else every role.
        node: The agent's node. By default this one.
        order: The order that it is about.
        kind: What it is. By default this is detected.
    """
    unsure = paths.is_agent()  # a node's command, or a skill, is no person
    role = role and names.check(role)
    fields = {"text": text, "role": role, "orderId": order, "kind": kind, "unsure": unsure}
    body = codec.encode(codec.convert(fields, Feedback))
    async with await options.connect() as bus:
        await bus.store(FEEDBACK.subject(paths.node(node)), body, headers={"Nats-Msg-Id": names.new_id()})
    detected = kind or detection.kind_of(text)
    undetected = "Sent, but it reads as no correction, approval or rejection; --kind says that it is one."
    options.show({"kind": detected}, lambda _: say(f"Sent as: {detected}." if detected else undetected))
