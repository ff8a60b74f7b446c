"""`stoprule pause`, `resume`, `update`, `retire` and `cancel`."""

from typing import Annotated

from typer import Argument, Option

from stoprule.cli.options.design_options import numbers_by_arm
from stoprule.cli.options.server_options import Name, connected
from stoprule.cli.output.printer import Json
from stoprule.cli.output.summaries import acknowledge
from stoprule.client import Client
from stoprule.policies.core.names import quoted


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
    json: Json = False,
) -> None:
    """Change the weights, floors or caps, or hold expiry.

    \b
    Examples:
      stoprule update rollout --weights old=50,new=50
      stoprule update checkout --caps new=0.25 --floors none
      stoprule update checkout --hold-expiry
    """
    status = client.experiment(name).update(
        weights=None if weights is None else numbers_by_arm("--weights", weights),
        floors=_limits("--floors", floors),
        caps=_limits("--caps", caps),
        hold_expiry=hold_expiry,
    )
    acknowledge(status, f"{name} is updated.", json)


@connected
def retire(
    client: Client, name: Name, arm: Annotated[str, Argument(help="The arm's name.")], json: Json = False
) -> None:
    """Stop an arm's traffic for good. The claim still covers it.

    \b
    Examples:
      stoprule retire checkout bold
    """
    status = client.experiment(name).retire(arm)
    acknowledge(status, f"{quoted(arm)} is retired, and {name} is {status.state}.", json)


@connected
def cancel(client: Client, name: Name, json: Json = False) -> None:
    """End an experiment with no answer. Its data stays.

    \b
    Examples:
      stoprule cancel checkout
    """
    acknowledge(client.experiment(name).cancel(), f"{name} is cancelled.", json)


def _limits(flag: str, text: str | None) -> dict[str, float] | None:
    if text is None:
        return None
    return {} if text == "none" else numbers_by_arm(flag, text)
