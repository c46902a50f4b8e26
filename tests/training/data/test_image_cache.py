from PIL import Image, ImageDraw

from pipeline.training.data.dataset import Example
from pipeline.training.data.image_cache import is_grayscale
from pipeline.training.data.labels import make_empty_boxes


def test_grayscale_images_are_recognized_even_when_stored_as_rgb(tmp_path):
    image = Image.new("RGB", (400, 300), (70, 70, 70))
    ImageDraw.Draw(image).ellipse((80, 150, 159, 209), (200, 0, 0))
    image.save(tmp_path / "a.png")
    image.convert("L").convert("RGB").save(tmp_path / "b.jpg")
    color, gray = (Example(tmp_path / name, make_empty_boxes()) for name in ("a.png", "b.jpg"))
    assert is_grayscale([gray])
    assert not is_grayscale([gray, color])
