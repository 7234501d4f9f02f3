"""The default method. docs/scan.md explains it.

Each card has a usual risk of fraud. A leak says that the cards seen at one site on some days then met several times
that risk. The evidence is averaged over all such days, and has to beat the rival explanations of the same victims:
other sites, a wave in one community, customers who are always at risk, and thieves testing cards.
"""
