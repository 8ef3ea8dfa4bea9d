"""scikit-learn estimators over a DataFrame. Each is a run of one task."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from mscgl.base.configuration import Overrides, as_mapping
from mscgl.base.errors import InputError
from mscgl.base.files import write_json
from mscgl.commands.learn import learn
from mscgl.commands.run import Run
from mscgl.graphs.importers.markup import without_entities
from mscgl.graphs.tables.frames import as_frame
from mscgl.graphs.values.labels import NOTHING, plain_label
from mscgl.graphs.values.literals import labels_in

_Y, _FILE = "(y)", "estimator.json"
Names = str | Sequence[str] | None


class _Estimator(BaseEstimator):
    _option: ClassVar[str]
    """The one that names its target."""

    def __init__(
        self,
        text: Names = None,
        image: str | None = None,
        columns: Names = None,
        *,
        group: str | None = None,
        preset: str = "default",
        settings: Overrides | None = None,
        random_state: int | None = 0,
        address: str | None = "none",
    ) -> None:
        """`text`, `image` and `columns` name the inputs. With none named, they are proposed from the table.

        Rows that share their `group` are held out together. `preset`, `settings` and `address` are as
        `learn` has them, and the default `address` needs no Ray.
        """
        self.text, self.image, self.columns, self.group = text, image, columns, group
        self.preset, self.settings, self.random_state, self.address = preset, settings, random_state, address

    def fit(self, X: Any, y: Any) -> Self:
        """Learn afresh. `run_` is then the `Run`, in a temporary folder until it is saved."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        table, options = (
            self._labelled(X, y, reset=True),
            {"text": self.text, "image": self.image, "column": self.columns},
        )
        if not any(options.values()) and not hasattr(self, "feature_names_in_") and "text" not in table:
            options["column"] = list(table.columns[:-1])
        if any(options.values()):
            options = {name: one or ([] if name == "column" else "") for name, one in options.items()}
        given: dict[str, Any] = options | {
            self._option: _Y,
            "id": "",
            "task": "",
            "split": "",
            "group": self.group,
        }
        settings = {"data.numeric_classes": True} | as_mapping(self.settings or ())
        seed = self.random_state if isinstance(self.random_state, int) else 0
        self.run_ = learn(
            table, preset=self.preset, settings=settings, seed=seed, address=self.address, quiet=True, **given
        )
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Take in more rows, with no old ones. New classes may come, so `classes` is not needed."""
        if not hasattr(self, "run_"):
            return self.fit(X, y)
        self.run_.update(self._inputs(self._labelled(X, y, reset=False), _Y), self.run_.tasks[0], force=True)
        return self

    def save(self, folder: str | Path) -> Path:
        """Write it as a run folder, which `load` and every `mscgl` command can open."""
        check_is_fitted(self)
        folder = Path(folder).expanduser()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder}: is there already; save into a new folder")
        shutil.copytree(self.run_.folder, folder, dirs_exist_ok=True)
        fitted = {
            name: np.asarray(one).tolist()
            for name, one in vars(self).items()
            if name[-1] == "_" and name != "run_"
        }
        write_json(
            folder / _FILE, {"kind": type(self).__name__, "parameters": self.get_params(), "fitted": fitted}
        )
        return folder

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """A copy of what `save` wrote, so that `partial_fit` leaves the folder as it is."""
        path = Path(folder).expanduser() / _FILE
        if not path.is_file() or (saved := json.loads(path.read_bytes()))["kind"] != cls.__name__:
            raise InputError(f"{folder}: holds no saved {cls.__name__}; `mscgl.load` opens any run")
        estimator = cls(**saved["parameters"])
        for name, one in saved["fitted"].items():
            setattr(estimator, name, pd.Series(one).to_numpy() if isinstance(one, list) else one)
        estimator.run_ = Run.of_files(Run(path.parent).files())
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"run_": state["run_"].files()} if "run_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"run_": Run.of_files(state["run_"])} if "run_" in state else state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "run_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        texts = (
            isinstance(X, pd.Series | list)
            and all(isinstance(one, str | None | float) for one in X)
            and any(isinstance(one, str) for one in X)
        )
        table = as_frame(list(X)) if texts else X.to_pandas() if hasattr(X, "to_pandas") else X
        if texts or not isinstance(table, pd.DataFrame):
            array = check_array(table, dtype=None, ensure_all_finite=False, estimator=self)
            validate_data(self, array, reset=reset, skip_check_array=True)
            return pd.DataFrame(
                array, columns=["text"] if texts else [f"x{at}" for at in range(array.shape[1])]
            )
        validate_data(self, table, reset=reset, skip_check_array=True)
        return table.reset_index(drop=True).rename(
            columns=lambda name: name if isinstance(name, str) else f"x{name}"
        )

    def _labelled(self, X: Any, y: Any, reset: bool) -> pd.DataFrame:
        table, y = self._table(X, reset), column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        if len(table) < 2 and reset:
            raise ValueError("1 sample is too few to learn from")
        return table.assign(**{_Y: self._cells(y)})

    def _cells(self, y: np.ndarray) -> Any:
        return check_array(y, ensure_2d=False, input_name="y").astype(float)

    def _inputs(self, table: pd.DataFrame, *more: str) -> pd.DataFrame:
        """Only those that were learned, since a run gives some other names a meaning."""
        recipe = self.run_.store.manifest().tasks[0].card.recipe or {}
        wanted = {*recipe["text"], *recipe["columns"], recipe["image"], *more}
        return table[[name for name in table if name.strip() in wanted]]

    def _answers(self, X: Any, **wishes: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self.run_.predict(self._inputs(self._table(X, reset=False)), self.run_.tasks[0], **wishes)


class Classifier(ClassifierMixin, _Estimator):
    """Predicts a class from texts, pictures and columns."""

    _option = "label"

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class."""
        said = self._answers(X)["prediction"]
        return self.classes_[pd.Index(self.names_).get_indexer(said)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, in the order of `classes_`."""
        said = self._answers(X, probabilities=True)
        chances = said.reindex(columns=[f"p({name})" for name in self.names_], fill_value=0).to_numpy(float)
        return chances / chances.sum(axis=1, keepdims=True)

    def _cells(self, y: np.ndarray) -> Any:
        """A class goes by its own name, which helps, unless a table's reader would change that."""
        if pd.isna(y).any():
            raise ValueError("Input y contains NaN")
        check_classification_targets(y)
        names: dict[Any, str] = dict(
            zip(getattr(self, "classes_", ()), getattr(self, "names_", ()), strict=True)
        )
        for label in (one for one in np.unique(y) if one not in names):
            text = plain_label(str(label))
            kept = (
                text
                and text == without_entities(text)
                and not NOTHING.fullmatch(text)
                and labels_in(text) is None
            )
            free = text.casefold() not in map(str.casefold, names.values())
            names[label] = text if kept and free else f"class #{len(names)}"
        self.classes_ = np.unique(np.concatenate([y, getattr(self, "classes_", y)]))
        self.names_ = np.array([names[label] for label in self.classes_], object)
        return self.names_[np.searchsorted(self.classes_, y)]


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number, with an interval, from texts, pictures and columns."""

    _option = "number"

    def predict(self, X: Any) -> np.ndarray:
        """Each row's estimate."""
        return self._answers(X)["prediction"].to_numpy(float)

    def predict_interval(self, X: Any) -> np.ndarray:
        """[rows, 2]: the ends of an interval that holds nine in ten of the true numbers."""
        return self._answers(X)[["low", "high"]].to_numpy(float)
