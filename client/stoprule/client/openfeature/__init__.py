"""An OpenFeature provider. It needs the extra `openfeature`, so `stoprule.client` does not import it."""

from stoprule.client.openfeature.provider import StopruleProvider

__all__ = ["StopruleProvider"]
