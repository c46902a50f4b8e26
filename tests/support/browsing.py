"""User interactions with a Playwright page."""


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def click_dialog_button(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()


def fill_field(page, label, text):
    """Enter `text` in the visible field with that label, press Enter, and return the field."""
    field = page.get_by_label(label, exact=True).locator("visible=true")
    field.fill(text)
    field.press("Enter")
    return field


def choose_file(page, button_name, path):
    with page.expect_file_chooser() as chooser:
        click_button(page, button_name)
    chooser.value.set_files(path)


def get_screen_point(page, selector, x_fraction, y_fraction):
    """Return the viewport coordinates of a point given as fractions of an element's size."""
    box = page.locator(selector).bounding_box()
    return box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]


def drag_pointer(page, selector, start, end):
    page.mouse.move(*get_screen_point(page, selector, *start))
    page.mouse.down()
    page.mouse.move(*get_screen_point(page, selector, *end), steps=3)
    page.mouse.up()


def fits_viewport(page):
    root = "document.documentElement"
    return page.evaluate(f"{root}.scrollWidth <= innerWidth && {root}.scrollHeight <= innerHeight")
