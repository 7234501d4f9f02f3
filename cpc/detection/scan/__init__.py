"""The default method: a competing-risks model of fraud. docs/scan.md gives its formulas.

A card's hazard of fraud is a background plus one term for each cause that exposed it. A cause, such as a leak or a
wave, is accepted where it raises the likelihood by more than its prior costs. method.py has the steps in order.
"""
