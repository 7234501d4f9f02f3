"""Defaults of both the commands and the functions. They stand apart so that `--help` need not import their users."""

METHOD = "scan"
TOP = 10
REPORTING_LAG = 7
REISSUE_COST = 9.0
LOSS_PER_CARD = 300.0
TIP_PRIOR = 0.2  # most named merchants are innocent, or leaked none of one issuer's cards

POLICY = "softmax"
BUDGET = 5
LEAST_CHANCE = 0.001
HORIZON_DAYS = 365

REPLAYED_POLICIES = ("greedy", "thompson", "random")
REPLAYED_WORLDS = 5
CHECK_COST = 50.0
LOSS_PER_FRAUD = 150.0
SCORING_DAYS = 7

SCREENED_WORLDS, RACED_WORLDS = 20, 400
TRAINING_WORLDS, TUNING_WORLDS = 40, 20
CONFIDENCE = 0.95
TOP_K = 5

FILE_FORMAT = "parquet"
