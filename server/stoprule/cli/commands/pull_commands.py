"""`stoprule next`, `report`, `alias`, `release` and `expire`."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

from typer import Argument, BadParameter, Option, echo

from stoprule.cli.options import parsers
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.messages import print_message
from stoprule.cli.output.printer import Json
from stoprule.client import Client, Fate, InvalidArgumentError
from stoprule.client.calls import pull_calls
from stoprule.client.calls.call import Call, Target
from stoprule.policies.core.names import isolated, quoted, visible
from stoprule.v1.pulls_pb2 import (
    AliasUnitsResponse,
    NextBatchResponse,
    NextResponse,
    ReportBatchResponse,
    ResolvePullsResponse,
)
from stoprule.wire.codecs.pulls_codec import FATES
from stoprule.wire.types.replies import MAX_BATCH

UnitFlags: TypeAlias = Annotated[
    list[str] | None, Option("--unit", help="A user or other unit; repeat for more.", metavar="UNIT")
]
PullId: TypeAlias = Annotated[int, Argument(help="The pull's id.")]
T = TypeVar("T")
_REFUSED = (Fate.CONFLICT, Fate.UNKNOWN, Fate.INVALID)


@connected
def next_(
    client: Client,
    name: Name,
    count: Annotated[int | None, Option(help="Ask for this many pulls.")] = None,
    units: UnitFlags = None,
    covariate: Annotated[
        list[str] | None,
        Option(help='Known already, and predicts the reward; one for each pull, or "".', metavar="NUMBER"),
    ] = None,
    segment: Annotated[
        list[str] | None, Option(help="A value that the pulls have; repeat for more.", metavar="ATTRIBUTE=VALUE")
    ] = None,
    json: Json = False,
) -> None:
    """Ask which arm to pull.

    Each pull is a line of its id, its arm and any unit, with tabs between. A shortfall is explained on standard error.

    \b
    Examples:
      stoprule next checkout
      stoprule next checkout --unit user-17 --covariate 0.31
      stoprule next checkout --count 100 --json
    """
    target, units = Target(name), units or []
    covariates = [parsers.number("--covariate", text) if text else None for text in covariate or ()]
    segments = parsers.pairs("--segment", segment or [])
    if count is None and len(units) <= 1 and len(covariates) <= 1:
        single = pull_calls.next_(target, *units, covariate=next(iter(covariates), None), segments=segments)
        reply = _reply(client, single.alone())
        if json:
            return print_message(reply)
        if reply.HasField("assigned"):
            _print_row(reply.assigned.pull_id, reply.arm, *units)
        return _explain_shortfall(reply, reply.arm)
    size = len(units) or min(count or 1, MAX_BATCH)
    call = pull_calls.next_batch(
        target,
        1 if count is None and not units else count,
        units=units or None,
        covariates=covariates or None,
        segments={key: [value] * size for key, value in segments.items()},
    )
    reply = _reply(client, call)
    if json:
        return print_message(reply)
    arms = [reply.arm_names[place] for place in reply.arm_indexes]
    for row in zip(reply.pull_ids, arms, *[reply.units] * bool(units), strict=True):
        _print_row(*row)
    for unit, arm in reply.overrides.items():
        _note(f"The unit {quoted(unit)} has an override. Serve it {quoted(arm)}.")
    return _explain_shortfall(reply, reply.fallback_arm)


@connected
def report(
    client: Client,
    name: Name,
    values: Annotated[
        list[str], Argument(help="Each pull's id and reward; with --unit, only its reward.", metavar="PULL REWARD")
    ],
    units: UnitFlags = None,
    event_time: Annotated[str | None, Option(help="When the rewards happened, if not now.", metavar="TIME")] = None,
    metric: Annotated[str | None, Option(help="They are values of this further metric.", metavar="NAME")] = None,
    json: Json = False,
) -> None:
    """Give the rewards of pulls, and print the fate of each.

    \b
    Examples:
      stoprule report checkout 385300819765161597 1
      stoprule report profit 385300819765161597 -2.5 385300819765161598 12
      stoprule report checkout --unit user-17 1 --event-time 2030-01-31T09:00Z
    """
    if unknown := next((value for value in (name, *values) if value.startswith("--")), None):
        raise BadParameter(f"no such option: {unknown}")
    keys, texts = (units, values) if units else (values[::2], values[1::2])
    if len(keys) != len(texts):
        raise BadParameter("each pull's id, or each --unit, needs one reward")
    ids = [] if units else [_pull_id(key) for key in keys]
    rewards = [parsers.number("reward", text) for text in texts]
    time = None if event_time is None else parsers.moment("--event-time", event_time)
    target = Target(name)
    if len(keys) == 1:  # A single report says why it is refused.
        pull, unit = ids[0] if ids else None, units[0] if units else None
        fates = [
            _run(client, pull_calls.report(target, pull, rewards[0], unit=unit, event_time=time, metric=metric).alone())
        ]
    else:
        times = [time] * len(keys) if time else None
        call = pull_calls.report_batch(
            target, ids or None, rewards, units=units or None, event_times=times, metric=metric
        )
        fates = _run(client, call)
    _print_fates(keys, fates, ReportBatchResponse, json)
    if refused := sum(fate in _REFUSED for fate in fates):
        raise InvalidArgumentError("rewards", f"{refused:,} of {len(fates):,} were refused; the others stand")


@connected
def alias(
    client: Client,
    name: Name,
    unit: Annotated[str, Argument(help="One id of the unit.")],
    other: Annotated[str, Argument(help="Another.")],
    json: Json = False,
) -> None:
    """Say that two ids are one unit, as after a login.

    If each has a pull, the fate is "conflict", and the earlier pull takes all later rewards.

    \b
    Examples:
      stoprule alias checkout cookie-9f3 user-17
    """
    _print_fates([other], [client.experiment(name).alias(unit, other)], AliasUnitsResponse, json)


@connected
def release(client: Client, name: Name, pull: PullId, json: Json = False) -> None:
    """Leave out a pull that was never served.

    That must be independent of its arm, and the certificate says so.

    \b
    Examples:
      stoprule release checkout 385300819765161597
    """
    _print_fates([pull], [client.experiment(name).release(pull)], ResolvePullsResponse, json)


@connected
def expire(client: Client, name: Name, pull: PullId, json: Json = False) -> None:
    """Stop waiting for a pull's reward.

    It counts as the experiment's `missing` says, or with no window as the worst value.

    \b
    Examples:
      stoprule expire checkout 385300819765161597
    """
    _print_fates([pull], [client.experiment(name).expire(pull)], ResolvePullsResponse, json)


def _run(client: Client, call: Call[T]) -> T:
    """`client.experiment` would first read the status, which a token with the scope `visit` may not."""
    return client._transport.run(call)


def _reply(client: Client, call: Call[Any]) -> Any:
    """The message itself, since the result that a visitor gets has no certificate and so makes no `Result`."""
    return _run(client, Call(call.method, call.request, lambda reply: reply))


def _pull_id(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InvalidArgumentError("pull", f"{text!r} is not a pull's id; a unit goes after --unit") from None


def _print_row(*cells: object) -> None:
    echo("\t".join(visible(str(cell)) for cell in cells))


def _print_fates(keys: Sequence[object], fates: Sequence[Fate], message: Any, json: bool) -> None:
    if json:
        print_message(message(fates=map(FATES.to_proto, fates)))
    else:
        for row in zip(keys, fates, strict=True):
            _print_row(*row)


def _explain_shortfall(reply: NextResponse | NextBatchResponse, arm: str) -> None:
    if arm and reply.HasField("result"):
        _note(f"The experiment has its result. Serve {quoted(arm)}.")
    elif arm and reply.HasField("wait"):
        _note(f"{reply.wait.message} Meanwhile serve {quoted(arm)}, which is not counted.")


def _note(text: str) -> None:
    echo(isolated(visible(text)), err=True)
