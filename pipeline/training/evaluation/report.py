"""The training report: one self-contained HTML file with no scripts."""

import base64
import io
from html import escape
from importlib.resources import files
from string import Template

from PIL import Image

from pipeline.detectors.network import preprocess_for_network
from pipeline.models.layers import HEAD_NAME
from pipeline.sources.images import read_image
from pipeline.training.evaluation.charts import (
    compute_feature_maps,
    render_feature_maps,
    render_kernels,
    render_line_chart,
)
from pipeline.training.evaluation.error_sheet import render_error_sheet
from pipeline.training.network.result import TrainingResult
from pipeline.training.network.validator import THRESHOLDS


def render_report(result: TrainingResult) -> str:
    template = Template(files(__package__).joinpath("report.html").read_text("utf-8"))
    # Reports are shared, so omit the summary's last two lines, which are local paths.
    summary = [*result.format_summary()[:-2], f"Seed {result.seed}."]
    return template.substitute(
        title=escape(result.model_path.name),
        summary="<br>".join(map(escape, summary)),
        metric_rows="\n".join(_render_metric_rows(result)),
        charts=_render_charts(result),
        error_sheets="".join(
            _render_figure(split, _embed_image(render_error_sheet(evaluation), "Errors", "JPEG"))
            for split, evaluation in result.get_evaluations().items()
        ),
        kernels=_embed_image(render_kernels(result.best.model), "Kernels", "PNG"),
        feature_maps=_render_layer_figures(result),
    )


def _render_metric_rows(result: TrainingResult) -> list[str]:
    rows = []
    for split, evaluation in result.get_evaluations().items():
        for class_name, metrics in evaluation.to_dict()["classes"].items():
            error_px = metrics["centre_error_px"]
            cells = [split, escape(class_name), str(metrics["boxes"])]
            cells += [f"{metrics[key]:.3f}" for key in ("precision", "recall", "f1")]
            cells.append("-" if error_px is None else f"{error_px:.1f} px")
            rows.append(f"<tr><td>{'<td>'.join(cells)}</tr>")
    return rows


def _render_charts(result: TrainingResult) -> str:
    validations, best_step = result.state.validations, result.state.best_step
    steps = [validation.step for validation in validations]
    losses = [validation.loss for validation in validations]
    f1_scores = [validation.f1 for validation in validations]
    f1_curve, threshold = result.best.f1_curve.tolist(), result.best.model.metadata.threshold
    charts = {
        "Loss": render_line_chart(steps, losses, "step", int(max(losses)) + 1, best_step),
        "Held-out F1": render_line_chart(steps, f1_scores, "step", 1, best_step),
        "Held-out F1 by threshold": render_line_chart(
            THRESHOLDS.tolist(), f1_curve, "threshold", 1, threshold
        ),
    }
    return "".join(_render_figure(caption, chart) for caption, chart in charts.items())


def _render_layer_figures(result: TrainingResult) -> str:
    """Render every layer's feature maps for the held-out image with the most labels."""
    model = result.best.model
    classes = model.metadata.classes
    sample = max(result.held_out.image_results, key=lambda image: len(image.matching.boxes))
    pixels = preprocess_for_network(read_image(sample.image_path), model.metadata).pixels
    input_image = _embed_image(Image.fromarray(pixels), "Frame", "JPEG")
    figures = [_render_figure("The downscaled input frame", input_image)]
    for layer_name, activations in compute_feature_maps(model, pixels).items():
        height, width, channel_count = activations.shape
        caption = f"{layer_name}: {channel_count} maps of {width}x{height}"
        if layer_name == HEAD_NAME:
            caption = f"The score of each class: {', '.join(classes)}"
        grid = render_feature_maps(layer_name, activations, len(classes))
        figures.append(_render_figure(caption, _embed_image(grid, layer_name, "PNG")))
    return "\n".join(figures)


def _render_figure(caption: str, content_html: str) -> str:
    return f"<figure><figcaption>{escape(caption)}</figcaption>{content_html}</figure>"


def _embed_image(image: Image.Image, alt_text: str, image_format: str) -> str:
    """Return an <img> element with a data URL."""
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=85)
    url = f"data:image/{image_format.lower()};base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<img alt="{escape(alt_text)}" src="{url}">'
