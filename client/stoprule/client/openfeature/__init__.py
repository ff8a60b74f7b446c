"""An OpenFeature provider. It needs the extra `openfeature`, so `stoprule.client` does not import it."""

from stoprule.client.openfeature.forks import keep_handlers_running
from stoprule.client.openfeature.provider import StopruleProvider

__all__ = ["StopruleProvider"]

keep_handlers_running()
