"""Image decoding, and photographs that come without a scan."""

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps

from facefuse_lib.data.readers.tables import guard_input_file
from facefuse_lib.data.readers.validation import translate_parser_errors
from facefuse_lib.data.scan import Scan, scale_colours
from facefuse_lib.errors import InputError

register_heif_opener()

PHOTO_SUFFIXES = (
    *(".ppm", ".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".tif", ".tiff", ".gif", ".webp"),
    *(".jfif", ".heic", ".heif"),
)
MAX_PIXELS = 70_000_000  # A texture map may be 8,192 pixels square.
MIN_DECODED_SIZE = 1000  # Pixels along the shorter side: ample for a face of 138 x 118.
# Per EXIF orientation, from stored to displayed pixels: transpose, flip rows, flip columns.
ORIENTATIONS = {
    1: (False, False, False),
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


class DecodedImage(NamedTuple):
    """An image with its EXIF orientation applied.

    Attributes:
        pixels: Shape (rows, columns, 3), uint8; or (rows, columns) for 16-bit, 32-bit or float.
        orientation: The EXIF orientation, 1 to 8; 1 if there is no tag.
    """

    pixels: np.ndarray
    orientation: int

    def undo_orientation(self, array: np.ndarray) -> np.ndarray:
        """Return a view of `array` (rows, columns, ...) in the order that the file stores."""
        transpose, flip_rows, flip_columns = ORIENTATIONS[self.orientation]
        array = array[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
        return array.swapaxes(0, 1) if transpose else array

    def to_rgb(self) -> np.ndarray:
        """Return shape (rows, columns, 3), uint8."""
        pixels = scale_colours(self.pixels)
        return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def read_image(source: Path | io.BytesIO, name: str = "", min_size: int = 0) -> DecodedImage:
    """Decode an image file.

    Args:
        source: The file.
        name: Identifies an in-memory image in error messages.
        min_size: If given, a larger JPEG is decoded at a reduced scale, which is faster, but
            with at least this many pixels along each side.
    """
    subject = f"the image {source.name if isinstance(source, Path) else name}"
    with translate_parser_errors(subject), Image.open(source) as image:
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f"{subject} has over {MAX_PIXELS:,} pixels. Downsample it.")
        # A phone's JPEG (MPO) or HEIF stores a preview or gain map after the photograph.
        if getattr(image, "is_animated", False) and image.format not in ("MPO", "HEIF"):
            raise InputError(f"{subject} has several frames. Save one frame per file.")
        if min_size:
            image.draft(None, (min_size, min_size))
        has_16_bit_samples = re.search(r"[BAX];16|65535\)", str([tile[3] for tile in image.tile]))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            pixels = np.asarray(image)
        else:
            # A palette may be transparent, which converts only by way of RGBA.
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGBA"))[..., :3]
            if has_16_bit_samples and pixels.max() <= 16:  # Pillow keeps only the high byte.
                raise InputError(
                    f"{subject} stores at most 12 bits in 16-bit colour channels, which cannot "
                    "be decoded. Save it with 8 bits per channel, or scale it to 16 bits."
                )
    return DecodedImage(pixels, orientation if orientation in ORIENTATIONS else 1)


def is_photograph(path: Path) -> bool:
    """Return whether a file is an image other than a 16-bit grey PNG, which may be a depth map."""
    if path.suffix.lower() != ".png":
        return path.suffix.lower() in PHOTO_SUFFIXES
    try:
        with translate_parser_errors(str(path)), Image.open(path) as image:
            return not image.mode.startswith("I")
    except InputError:  # It is reported when it is loaded as a scan.
        return False


@dataclass(frozen=True)
class PhotographFile:
    """A `ScanSource` for a photograph without a scan."""

    path: Path
    name: str

    def load(self) -> Scan:
        """Load a scan with a photograph and no points."""
        with guard_input_file(self.path):
            photo = read_image(self.path, min_size=MIN_DECODED_SIZE).to_rgb()
            return Scan(np.empty((0, 3)), self.name, photo, np.empty((0, 2)))
