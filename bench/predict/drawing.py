"""What the pictures of `predict` share: colours, lettering and the page."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from bench.data.preprocess import ImageSource, open_upright
from bench.store.model_folder import ModelDescription
from bench.system.atomic import atomic_path
from bench.system.notation import one_line

GENERATED_MODEL = "This model was trained on generated images, not on photos."
PICTURE_MARK = ("Software", "run-bench predict")
INK, FAINT, RIGHT, WRONG = "#1f2328", "#59636e", "#1a7f37", "#cf222e"
MARGIN = 20
NOTE_SIZE, NOTE_HEIGHT = 15, 22
# Linux, Windows and macOS. Pillow looks for these names in the system's font folders.
FONT_FILES = (
    *("DejaVuSans.ttf", "segoeui.ttf", "Arial.ttf"),
    *("NotoSansCJK-Regular.ttc", "msyh.ttc", "malgun.ttf", "Arial Unicode.ttf"),
)

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def write(
    image: Image.Image, position: tuple[int, int], text: str, size: int, colour: str, width: int | None = None
) -> int:
    """One line from its left end on the baseline, shortened in the middle to fit `width`. Returns where it ends."""
    text, font = _lettering(one_line(text), size)
    shown, kept = text, len(text) // 2
    while kept > 1 and font.getlength(shown) > (width or image.width - position[0]):
        kept -= 1
        shown = f"{text[:kept]}...{text[-kept:]}"
    ImageDraw.Draw(image).text(position, shown, colour, font, anchor="ls")
    return position[0] + round(font.getlength(shown))


def _lettering(text: str, size: int) -> tuple[str, Font]:
    """The font that lacks the fewest of the letters. Those it lacks are spelt out, so names still differ."""
    font = min(_fonts(size), key=lambda font: sum(_lacks(font, letter) for letter in text))
    return "".join(ascii(letter)[1:-1] if _lacks(font, letter) else letter for letter in text), font


@cache
def _fonts(size: int) -> list[Font]:
    installed: list[Font] = []
    for name in FONT_FILES:
        try:
            installed.append(ImageFont.truetype(name, size))
        except OSError:
            continue
    return [*installed, ImageFont.load_default(size)]


@cache
def _lacks(font: Font, letter: str) -> bool:
    # A missing letter is drawn as the same box as U+FFFF, which no font has.
    return not letter.isascii() and bytes(font.getmask(letter)) == bytes(font.getmask("\uffff"))


def fitted(source: ImageSource, side: int, description: ModelDescription) -> Image.Image:
    """The upright photo within a square, and at least a pixel each way."""
    photo = open_upright(source, side, description.preprocessing.brightness).convert("RGB")
    width, height = (max(1, round(length * side / max(photo.size))) for length in photo.size)
    return photo.resize((width, height))


def save_page(
    path: Path, description: ModelDescription, notes: Sequence[str], panels: Sequence[Image.Image], columns: int
) -> None:
    """A title, notes under it, and the panels in a grid."""
    notes = [*notes, *[GENERATED_MODEL] * description.generated_data]
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    step = max(panel.width for panel in panels) + MARGIN
    heights = [max(panel.height for panel in row) + MARGIN for row in rows]
    top = 2 * MARGIN + NOTE_HEIGHT * (len(notes) + 1)
    page = Image.new("RGB", (max(MARGIN + step * len(rows[0]), 720), top + sum(heights)), "white")
    room = page.width - 2 * MARGIN
    write(page, (MARGIN, MARGIN + 16), f"{description.study}: {description.architecture}", 20, INK, room)
    for line, note in enumerate(notes, 1):
        write(page, (MARGIN, MARGIN + 18 + line * NOTE_HEIGHT), note, NOTE_SIZE, FAINT, room)
    for row, height in zip(rows, heights, strict=True):
        for column, panel in enumerate(row):
            page.paste(panel, (MARGIN + column * step, top))
        top += height
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*PICTURE_MARK)
    with atomic_path(path) as scratch:
        page.save(scratch, "PNG", pnginfo=mark, compress_level=3)
