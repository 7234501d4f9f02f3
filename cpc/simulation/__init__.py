"""Simulated worlds.

Consumers buy at random times from merchants of very uneven size. For some days a merchant leaks the cards that it
sees. Thieves use some of those cards later and elsewhere, amid fraud that has other causes. The issuer learns of
part of all this, late, in rows that may be as untidy as a real export's. Consumers don't affect one another, so
blocks of them are generated apart, each from its own seed.
"""
