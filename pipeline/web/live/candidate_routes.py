"""The routes through which `waldo review` sends settings. All of them require the password."""

from typing import TypedDict

from aiohttp import web

from pipeline.config.candidate import (
    CandidateSettings,
    DifferenceList,
    SettingPath,
    apply_candidate,
    list_differences,
)
from pipeline.live.coprocessor import Coprocessor
from pipeline.web.handlers import make_json_handler
from pipeline.web.live.config_session import ConfigSession


class AppliedCandidateResponse(TypedDict):
    persistence: str
    """A sentence that says whether it was saved."""
    running: bool


class CandidateRoutes:
    def __init__(self, coprocessor: Coprocessor, session: ConfigSession) -> None:
        self._coprocessor, self._session = coprocessor, session

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.post("/api/trial/differences", make_json_handler(self._list_differences)),
            web.post("/api/trial", make_json_handler(self._apply_candidate)),
        ]

    def _list_differences(
        self, candidate: CandidateSettings, model_sha256: str | None
    ) -> dict[str, object]:
        differences = list_differences(self._session.config, candidate, model_sha256)
        return DifferenceList(differences=differences).model_dump()

    def _apply_candidate(
        self, candidate: CandidateSettings, paths: list[SettingPath]
    ) -> AppliedCandidateResponse:
        self._session.edit_config(lambda config: apply_candidate(config, candidate, paths))
        name = str(candidate.pipeline.get("name")).casefold()
        cameras = self._coprocessor.get_status().cameras.values()
        is_running = any(
            running_name.casefold() == name
            for camera in cameras
            if camera.snapshot and camera.snapshot.detected
            for running_name in (
                camera.snapshot.spec.pipeline.name,
                *camera.settings.concurrent_pipelines,
            )
        )
        return {"persistence": self._session.describe_persistence(), "running": is_running}
