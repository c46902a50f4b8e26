"""How time scales with frame size and target count."""

from functools import partial
from itertools import islice, product

from benchmarks.frame import EndToEndPipeline, make_pipeline_specs, open_publisher
from benchmarks.timing import (
    decode_gray,
    load_real_jpegs,
    measure_function_ms,
    measure_mean_ms,
    print_table,
)
from pipeline.replay.jsonl import encode_json_row
from tests.support.recordings import make_scene_spec
from tests.support.shapes import Canvas

FRAME_SIZES = ((160, 120), (320, 240), (640, 480), (1280, 800), (1920, 1080), (3840, 2160))
TARGET_COUNTS = (0, 5, 50, 500)


def benchmark_frame_sizes(publisher):
    functions = {"gray decode": decode_gray}
    functions |= {
        name: EndToEndPipeline(spec, publisher) for name, spec in make_pipeline_specs().items()
    }
    times_by_size = [
        measure_mean_ms(functions, load_real_jpegs(*size, frame_count=4), 1) for size in FRAME_SIZES
    ]
    return ([name, *(times_ms[name] for times_ms in times_by_size)] for name in functions)


def render_disc_grid(target_count):
    canvas = Canvas(background=(40, 40, 40))
    for row, column in islice(product(range(18), range(28)), target_count):
        canvas.draw_disc(30 + 45 * column, 26 + 44 * row, 32, (255, 130, 0))
    return canvas.to_frame(noise=2).data


def benchmark_target_counts(publisher):
    jpegs = [render_disc_grid(target_count) for target_count in TARGET_COUNTS]
    yield "gray decode", *(measure_function_ms(decode_gray, [jpeg], 0.2) for jpeg in jpegs)
    for name in ("blob", "color"):
        pipeline = EndToEndPipeline(make_scene_spec(detector=name), publisher)
        results = [pipeline(jpeg) for jpeg in jpegs]
        assert [len(result.targets) for result in results] == list(TARGET_COUNTS)
        yield name, *(measure_function_ms(pipeline, [jpeg], 0.2) for jpeg in jpegs)
    encode_row = partial(encode_json_row, 0, "")
    yield "a JSON row", *(measure_function_ms(encode_row, [result], 0.1) for result in results)


def main():
    with open_publisher() as publisher:
        print_table(
            ["ms by frame size", *("{}x{}".format(*size) for size in FRAME_SIZES)],
            benchmark_frame_sizes(publisher),
        )
        print_table(
            ["ms at 1280x800, by target count", *map(str, TARGET_COUNTS)],
            benchmark_target_counts(publisher),
        )


if __name__ == "__main__":
    main()
