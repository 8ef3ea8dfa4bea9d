"""The verbs of the multi-task model.

from mscgl import multitask

multitask.fit("ENZYMES.zip", "model")
multitask.predict("model", "new-graphs").graphs
"""

from mscgl.multitask.learning import CrossValidation, cv, fit
from mscgl.multitask.predicting import Predictions, predict

__all__ = ["CrossValidation", "Predictions", "cv", "fit", "predict"]
