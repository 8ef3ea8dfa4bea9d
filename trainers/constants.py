"""The constants that were fitted to data, and on which. A figure on the same data is flattered by them."""

# Choosing a task: on the validation rows of BigBasket, Instacart, Amazon Beauty and Cora.
SIZE_WEIGHT, SIZE_IN_WORDS = 0.3, 0.3
"""Of the logarithm of a class's size, of which the counts of words hold enough already."""
COLUMN_WEIGHT, NOVELTY_WEIGHT = 0.4, 2.0
OWN_WEIGHT, NEAR_WEIGHT, FAR_WEIGHT = 0.48, 0.33, 0.8
"""Of a linked row, of its neighbours and of theirs."""

# Updates and acceptance: on the validation rows of BigBasket, Instacart and the German food names.
PRIOR_WEIGHT, MISTAKES_WEIGHT, UNSEEN_WEIGHT = 1.2, 0.75, 5.0
"""Of a class's growth, of the rows sent for being wrong, and of the errors that never came back."""
CHOICE_DOUBT, CLASS_ERRORS = 2.0, 0.7
"""In multiples of the errors allowed: the most doubt about a chosen task, and what is left for the class."""
MARGIN, SWALLOWING_MARGIN = 0.5, 1.4
"""Standard errors by which accepted rows must clear the precision, and a class's misfiled share one half."""

# The search's probes: on the validation rows of the catalogues, the films and minesweeper.
WORTH_KEEPING, WORTH_SEARCHING = 0.002, 0.01
"""The least `gain` for which a network is stored, and for which more are tried."""
WORTH_GROWING = 0.04
"""The least `gain` for which a task passes `store.later_share`."""
TEXT_PROMISE = 0.05
"""On text, smaller gains have left the accuracy as it was, and with no links none was larger."""


# Trees over time: on Bitcoin OTC's half years.
TREES_FADING = 0.2
"""The share of their weight that earlier trees lose when as many rows again are learned."""


# Encoders: on the training and validation rows of Banking77, BigBasket and Myntra's photos.
ENCODER_GAIN = 0.03
"""The share of the held-out loss by which another encoder, or a further text field, must be better."""
