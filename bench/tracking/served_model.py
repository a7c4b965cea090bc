"""The winner as an MLflow model. MLflow copies this file beside the weights, and runs it to load them."""

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from bench.predict.model import load_model
from bench.system.errors import UserError

_EXPECTED = "Each image is a file's bytes; in JSON, as base64 under dataframe_records or dataframe_split."


class ImageClassifier(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._model = load_model(context.artifacts["model"])

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame, params: object = None) -> pd.DataFrame:
        images = list(model_input["image"])
        # Text would be taken for a path, and let a request read the server's files.
        if not all(isinstance(image, bytes) for image in images):
            raise MlflowException.invalid_parameter_value(_EXPECTED)
        try:
            predictions = self._model.predict(images)
        except UserError as error:
            raise MlflowException.invalid_parameter_value(f"{error} {_EXPECTED}") from error
        classes = self._model.classes
        return pd.DataFrame(
            [
                [found.label, found.confidence, *(found.probabilities[name] for name in classes)]
                for found in predictions
            ],
            columns=context.model_config["columns"],
        )


set_model(ImageClassifier())
