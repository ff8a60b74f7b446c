"""`stoprule pause`, `resume`, `update`, `retire`, `add-arm`, `rollout` and `cancel`."""

from typing import Annotated, TypeAlias

from typer import Argument, Option

from stoprule.cli.options import parsers
from stoprule.cli.options.design_options import numbers_by_arm
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.printer import Json
from stoprule.cli.output.status_text import acknowledge
from stoprule.client import Client, Outcome
from stoprule.policies.core.names import quoted
from stoprule.views import rollouts

Arm: TypeAlias = Annotated[str, Argument(help="The arm's name.")]


@connected
def pause(client: Client, name: Name, json: Json = False) -> None:
    """Issue no new pulls. Rewards still count, and windows run on.

    \b
    Examples:
      stoprule pause checkout
    """
    status = client.experiment(name).pause()
    acknowledge(status, f"{name} is {status.state}.", json)


@connected
def resume(client: Client, name: Name, json: Json = False) -> None:
    """Issue pulls again.

    \b
    Examples:
      stoprule resume checkout
    """
    status = client.experiment(name).resume()
    acknowledge(status, f"{name} is {status.state}.", json)


@connected
def update(
    client: Client,
    name: Name,
    weights: Annotated[str | None, Option(help="The split of the policy 'fixed'.", metavar="ARM=WEIGHT,...")] = None,
    floors: Annotated[
        str | None, Option(help="Replaces all floors; 'none' lifts them.", metavar="ARM=SHARE,...")
    ] = None,
    caps: Annotated[str | None, Option(help="Replaces all caps; 'none' lifts them.", metavar="ARM=SHARE,...")] = None,
    hold_expiry: Annotated[bool | None, Option(help="Let no pull expire, while a backlog of rewards drains.")] = None,
    traffic: Annotated[float | None, Option(help="The share of the units that enter.", metavar="SHARE")] = None,
    overrides: Annotated[
        list[str] | None,
        Option(
            "--override", help="Repeat for more. They replace all overrides; 'none' lifts them.", metavar="UNIT=ARM"
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Change the weights, floors, caps, traffic or overrides, or hold expiry.

    \b
    Examples:
      stoprule update rollout --weights old=50,new=50
      stoprule update checkout --caps new=0.25 --floors none
      stoprule update checkout --hold-expiry
      stoprule update checkout --traffic 0.5 --override qa-1=new
    """
    status = client.experiment(name).update(
        weights=None if weights is None else numbers_by_arm("--weights", weights),
        floors=_limits("--floors", floors),
        caps=_limits("--caps", caps),
        hold_expiry=hold_expiry,
        traffic=traffic,
        overrides=_overrides(overrides),
    )
    acknowledge(status, f"{name} is updated.", json)


@connected
def retire(
    client: Client,
    name: Name,
    arm: Arm,
    now: Annotated[bool, Option("--now", help="Take its units off it at once. It cannot be the answer.")] = False,
    json: Json = False,
) -> None:
    """Stop an arm's traffic for good. The claim still covers it.

    \b
    Examples:
      stoprule retire checkout bold
      stoprule retire checkout broken --now
    """
    status = client.experiment(name).retire(arm, now=now)
    acknowledge(status, f"{quoted(arm)} is retired, and {name} is {status.state}.", json)


@connected
def add_arm(client: Client, name: Name, arm: Arm, json: Json = False) -> None:
    """Bring in a further candidate, if the experiment was created with --max-arms.

    \b
    Examples:
      stoprule add-arm checkout wild
    """
    acknowledge(client.experiment(name).add_arm(arm), f"{quoted(arm)} is added to {name}.", json)


@connected
def rollout(
    client: Client,
    name: Name,
    arm: Arm,
    holdout: Annotated[float, Option(help="The share of new units that get the control, to measure the lift.")] = 0,
    force: Annotated[bool, Option("--force", help="Roll it out even if it has failed a guardrail.")] = False,
    json: Json = False,
) -> None:
    """Serve one arm to everyone, after the result.

    \b
    Examples:
      stoprule rollout checkout new --holdout 0.1
    """
    status = client.experiment(name).rollout(arm, holdout, force=force)
    acknowledge(status, rollouts.sentence(status), json)


@connected
def cancel(client: Client, name: Name, json: Json = False) -> None:
    """End an experiment with no answer, or end its measuring after the result. Its data stays.

    \b
    Examples:
      stoprule cancel checkout
    """
    status = client.experiment(name).cancel()
    cancelled = status.result and status.result.outcome is Outcome.CANCELLED
    acknowledge(status, f"{name} is cancelled." if cancelled else f"{name} measures no more. Its result stands.", json)


def _limits(flag: str, text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    return {} if text == "none" else numbers_by_arm(flag, text)


def _overrides(items: list[str] | None) -> dict[str, str] | None:
    if not items:
        return None
    return {} if items == ["none"] else parsers.overrides("--override", items)
