"""The labelling page's routes. A handler's parameter names are the keys of its request."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
from aiohttp import web
from pydantic import Field

from pipeline.client.protocol import HttpStatusError, MessageResponse
from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.processor.frame_processor import Processor
from pipeline.sources.images import list_images, read_image
from pipeline.sources.inputs import InputReport
from pipeline.system.files import format_names
from pipeline.training.data.annotation_store import Annotation, AnnotationState, AnnotationStore
from pipeline.training.data.label_proposals import LabelProposer, refresh_proposals
from pipeline.training.data.labels import BoxField
from pipeline.training.network.pending_order import sort_pending_frames
from pipeline.web.handlers import make_attachment_headers, make_json_handler
from pipeline.web.images import encode_frame_url
from pipeline.web.label.trainer import ModelType, Trainer
from pipeline.web.server import make_page_route

BoxRow = tuple[int, float, float, float, float]
"""One row of `Boxes`."""

_IMAGE_LONG_SIDE_PX = 1280


class FrameEntry(TypedDict):
    name: str
    state: AnnotationState


class AnnotationResponse(TypedDict):
    state: AnnotationState
    text: str
    """The label file, which Undo sends back."""
    revision: str


class FrameResponse(AnnotationResponse):
    picture: str
    """A data URL."""
    boxes: list[list[float]]


class FrameListResponse(TypedDict):
    root: str
    classes: tuple[str, ...]
    frames: list[FrameEntry]


class LabelRoutes:
    """The data set is opened lazily, because `waldo review` creates it with its first frame."""

    def __init__(self, dataset_path: Path) -> None:
        self._dataset_path = dataset_path

    def get_routes(self) -> list[web.RouteDef]:
        return [
            make_page_route("/label", "label"),
            web.get("/api/labels", make_json_handler(self._list_frames)),
            web.get("/api/labels/frame", make_json_handler(self._get_frame)),
            web.post("/api/labels/frame", make_json_handler(self._update_frame)),
            web.post("/api/labels/classes", make_json_handler(self._add_class)),
            web.get("/api/training", make_json_handler(lambda: self._trainer.get_status())),
            web.post("/api/training/start", make_json_handler(self._start_training)),
            web.post("/api/training/stop", make_json_handler(lambda: self._trainer.stop_run())),
            web.post("/api/training/propose", make_json_handler(self._propose_labels)),
            web.get("/api/training/model", self._download_model),
        ]

    def open_or_create_store(self, classes: Sequence[str]) -> AnnotationStore:
        """Return the data set, creating it with `classes` if it does not exist."""
        AnnotationStore.open_or_create(self._dataset_path, classes)
        return self._store

    def close(self) -> None:
        """Stop any training run."""
        if "_trainer" in vars(self):
            self._trainer.close()

    @cached_property
    def _store(self) -> AnnotationStore:
        if not self._dataset_path.exists():
            raise WaldoError("There is nothing to label yet. In Review, press Send to labelling.")
        return AnnotationStore(self._dataset_path)

    @cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self._dataset_path, self._store.root)

    def _list_frames(self) -> FrameListResponse:
        self._store.reload_layout()
        states = self._store.get_states()
        return {
            "root": str(self._store.root),
            "classes": self._store.classes,
            "frames": [{"name": name, "state": state} for name, state in states.items()],
        }

    def _get_frame(self, name: str) -> FrameResponse:
        frame = read_image(self._store.get_image_path(name))
        picture = encode_frame_url(frame, _IMAGE_LONG_SIDE_PX, quality=92)
        with self._store.lock:
            boxes = self._store.read_boxes(name).tolist()
            return {"picture": picture, "boxes": boxes, **self._describe_annotation(name)}

    def _describe_annotation(self, name: str) -> AnnotationResponse:
        annotation = self._store.read_annotation(name)
        return {"state": annotation.state, "text": annotation.text, "revision": annotation.revision}

    def _update_frame(
        self,
        name: str,
        state: AnnotationState,
        boxes: list[BoxRow] | None = None,
        text: str | None = None,
        revision: str | None = None,
    ) -> AnnotationResponse:
        """Set a frame's state and, if given, its boxes.

        Args:
            text: With `state`, an earlier annotation to restore exactly.
            revision: The revision that the page edited. Any other one on disk is a conflict.
        """
        store = self._store
        with store.lock:
            if revision is not None and revision != store.read_annotation(name).revision:
                raise HttpStatusError(409, "it was changed in another tab or program")
            if text is not None:
                store.restore_annotation(name, Annotation(state, text))
            else:
                if boxes is not None:
                    store.save_boxes(name, np.array(boxes, np.float64).reshape(-1, len(BoxField)))
                store.set_state(name, state)
            return self._describe_annotation(name)

    def _add_class(self, name: str) -> None:
        if not self._store.add_classes([name]):
            raise WaldoError(f"the data set already has the class {name.strip()!r}")

    def _start_training(
        self, kind: ModelType, minutes: Annotated[float, Field(gt=0, le=10_000)]
    ) -> None:
        directory = self._store.pending_directory
        has_unlabelled = kind == "network" and directory.is_dir() and list_images(directory)
        stem = "-".join(self._store.classes)
        self._trainer.start_run(stem, kind, minutes, directory if has_unlabelled else None)

    def _propose_labels(self, model: str | None = None) -> MessageResponse:
        model_path = self._trainer.get_model_path(model)
        processor = Processor(ConfigOverrides(model=model_path).load_spec())
        proposer, report = LabelProposer(processor, self._store.classes), InputReport()
        frame_count = refresh_proposals(self._store, proposer, report=report)
        note = f"; skipped {format_names(report.errors)}" if report.errors else ""
        sort_pending_frames(self._store, processor.spec)
        return {"message": f"{model_path.name} proposed labels for {frame_count} frames{note}"}

    async def _download_model(self, request: web.Request) -> web.Response:
        model_path = self._trainer.get_model_path(request.query.get("model"))
        data = await asyncio.to_thread(model_path.read_bytes)
        return web.Response(body=data, headers=make_attachment_headers(model_path.name))
