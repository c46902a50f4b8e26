"""The destinations of a candidate: a config file and a coprocessor."""

import hashlib
from pathlib import Path, PurePosixPath

import tomlkit

from pipeline.client.http import ConnectionLostError, CoprocessorClient
from pipeline.config.assets import store_asset
from pipeline.config.candidate import (
    CandidateSettings,
    DifferenceList,
    SettingDifference,
    apply_candidate,
    describe_new_table,
    includes_model,
    list_differences,
)
from pipeline.config.changes import KeyPath
from pipeline.config.loader import read_config
from pipeline.config.root import VERSION, Config, parse_config
from pipeline.config.writer import save_changes, save_text
from pipeline.errors import WaldoError


class FileDestination:
    """A new or existing config file."""

    def __init__(self, path_text: str, candidate: CandidateSettings, model: bytes | None) -> None:
        # Windows Explorer's "Copy as path" adds quotes.
        self._path = Path(path_text.strip().strip('"')).expanduser()
        self._candidate, self._model = candidate, model
        if self._path.suffix.lower() != ".toml":
            raise WaldoError(f"{self._path} is not a config; its name should end in .toml")

    def list_differences(self) -> list[SettingDifference]:
        """Compare the candidate with the file."""
        rows = list_differences(self._read_config(), self._candidate, _hash_model(self._model))
        if self._path.exists():
            return rows
        pipeline_row = describe_new_table("pipeline", self._candidate.pipeline["name"])
        return [pipeline_row, *(row for row in rows if row.path[0] == "camera")]

    def apply_values(self, paths: list[KeyPath]) -> str:
        """Write the candidate's values at `paths`, and return a message."""
        candidate, is_new = self._candidate, not self._path.exists()
        if is_new and ("pipeline",) not in paths:
            raise WaldoError(f"{self._path} is a new config, so it needs the pipeline")
        if self._model is not None and includes_model(paths):
            requested_path = candidate.pipeline["model"]
            model_path = store_asset(self._path.parent, requested_path, "models", self._model)
            candidate.pipeline["model"] = model_path
        config = self._read_config()
        if is_new:
            config = apply_candidate(config, candidate, set(paths) - {("pipeline",)})
            tables = {key: value for key, value in config.to_dict().items() if value}
            save_text(self._path, tomlkit.dumps({"version": VERSION, **tables}))
        else:
            save_changes(self._path, config, apply_candidate(config, candidate, paths))
        return f"Pipeline {candidate.pipeline['name']} is saved in {self._path.absolute()}"

    def _read_config(self) -> Config:
        if self._path.exists():
            return read_config(self._path)
        return parse_config({"pipeline": self._candidate.pipeline}, self._path)


class RobotDestination:
    """A running coprocessor."""

    def __init__(
        self, client: CoprocessorClient, candidate: CandidateSettings, model: bytes | None
    ) -> None:
        self._client, self._model = client, model
        self._candidate = candidate.model_dump(include=set(CandidateSettings.model_fields))

    def list_differences(self) -> list[SettingDifference]:
        """Compare the candidate with the running settings."""
        request = {"candidate": self._candidate, "model_sha256": _hash_model(self._model)}
        response = self._client.request_json("trial/differences", request)
        return DifferenceList.model_validate(response).differences

    def apply_values(self, paths: list[KeyPath]) -> str:
        """Apply and save the candidate's values at `paths`, and return a message."""
        client, pipeline = self._client, self._candidate["pipeline"]
        if self._model is not None and includes_model(paths):
            file_name = PurePosixPath(pipeline["model"]).name
            upload_response = client.request_json("trial/model", self._model, name=file_name)
            pipeline["model"] = upload_response.get("path")
        try:
            response = client.request_json("trial", {"candidate": self._candidate, "paths": paths})
        except ConnectionLostError as error:
            raise WaldoError(
                f"{client.address} did not answer, so it may or may not have taken the change; "
                "press Cancel and send again to see its settings"
            ) from error
        activity = "is running" if response.get("running") else "no camera is running it now"
        return (
            f"Pipeline {pipeline['name']} is updated on {client.address}, and {activity}. "
            f"{response.get('persistence')}"
        )


def _hash_model(model: bytes | None) -> str | None:
    return None if model is None else hashlib.sha256(model).hexdigest()
