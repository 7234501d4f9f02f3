"""The default method: a competing-risks model of fraud. docs/scan.md gives its formulas.

A card's hazard of fraud is a background plus one term for each cause that exposed it. A cause, such as a leak or a
wave, is accepted where it raises the likelihood by more than its prior costs. method.py has the steps in order.

Words used throughout:
    tick      a day, or an hour where the data spans only a few days
    site      a place that can leak: a shop, one of its terminals, some linked shops, or a group of shops
    shop      a merchant id and any others that are certainly the same, by its number among the sites;
              `merchant` is always an id in the input
    episode   a run of frauds on one card, which counts once
"""
