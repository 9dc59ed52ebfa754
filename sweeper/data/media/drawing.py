"""Colours and text for drawing labels on a contact sheet, and for its legend."""

import colorsys
import functools

from PIL import ImageDraw, ImageFont

Colour = tuple[int, int, int]

IGNORED_COLOUR = (0, 0, 0)
# Okabe and Ito's, which people with any colour vision tell apart.
_FIRST_COLOURS = (
    *((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66)),
    *((0, 114, 178), (213, 94, 0), (204, 121, 167)),
)


def class_colour(index: int) -> Colour:
    """The colour of the class with this number."""
    if index < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[index]
    shade = ((1.0, 1.0), (0.35, 1.0), (0.9, 0.6))[index % 3]
    red, green, blue = (round(255 * it) for it in colorsys.hsv_to_rgb(index * 0.382 % 1, *shade))
    return red, green, blue


@functools.cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Load DejaVu if it is installed, as Pillow's own font lacks most letters beyond English."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)


def draw_tag(
    pen: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: Colour, size: int = 10
) -> float:
    """Draw text on a patch of colour whose top left is `at`, and return the patch's width."""
    width = pen.textlength(text, font(size)) + 4
    is_dark = 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2] < 120
    pen.rectangle((*at, at[0] + width, at[1] + size + 2), colour)
    pen.text((at[0] + 2, at[1]), text, "white" if is_dark else "black", font(size))
    return width
