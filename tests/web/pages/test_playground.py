import numpy as np
from PIL import Image
from playwright.sync_api import expect
from scipy.signal import convolve2d, correlate2d

from tests.support.browsing import click_button, fits_viewport, get_screen_point
from tests.support.pages import run_coprocessor, write_web_config

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])


def test_calculation_matches_scipy_and_the_kernel_becomes_a_pipeline(page, tmp_path, robot):
    image = np.random.default_rng(0).integers(0, 256, (100, 160), np.uint8)
    Image.fromarray(image).save(tmp_path / "noise.png")

    def expect_calculation(column, row, kernel, operation=correlate2d):
        patch = image[row - 1 : row + 2, column - 1 : column + 2]
        applied_kernel = kernel if operation is correlate2d else kernel[::-1, ::-1]
        expect(page.locator("#pixels span")).to_have_text([f"{value}" for value in patch.flat])
        expect(page.locator("#products span")).to_have_text(
            [f"{value + 0:g}" for value in (patch * applied_kernel).flat]
        )
        expected_sum = operation(image, kernel, "same")[row, column]
        expect(page.locator("#sum")).to_have_text(f"{expected_sum:g}")

    with run_coprocessor(
        write_web_config(tmp_path, robot, [{"source": "noise.png", "fps": 20}])
    ) as client:
        page.goto(f"{client.url}/playground")
        expect_calculation(80, 50, SOBEL)
        assert fits_viewport(page)
        for key in (" ", "ArrowRight", "Shift+ArrowUp"):
            page.keyboard.press(key)
        expect_calculation(81, 40, SOBEL)
        page.mouse.click(*get_screen_point(page, "#output .stage", 20.5 / 160, 0.001))
        expect_calculation(20, 1, SOBEL)
        click_button(page, "Convolution")
        expect_calculation(20, 1, SOBEL, convolve2d)
        page.get_by_label("row 1, column 2").fill("x")
        expect(page.locator("#weights-error")).to_contain_text("Type a number")
        page.get_by_label("row 1, column 2").fill("1/2")
        custom_kernel = np.array([[-1, 0.5, 1], [-2, 0, 2], [-1, 0, 1]])
        expect_calculation(20, 1, custom_kernel, convolve2d)

        expect(page.locator("#presets")).to_contain_text("Learned blob")
        click_button(page, "Make it a pipeline")
        expect(page.get_by_label("Weights", exact=True)).to_have_value(
            "1, 0, -1; 2, 0, -2; 1, 0.5, -1"
        )
        robot.wait_for_result(lambda result: result.pipeline == 1)
