import cpc

SMALL = {"consumers.count": 300, "breaches.0.share": 0.03}


def screen(methods, **options):
    """On a few small worlds with a plain breach. Each call takes over the one worker of the call before."""
    return cpc.screen("dunning", methods, **{"worlds": 2, "overrides": SMALL, "threads": 1} | options)
