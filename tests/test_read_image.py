"""Every picture is read as a viewer shows it, or refused with its format and the remedy."""

import io
import os
import re
import struct
import sys
import threading
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from l1query import ImageError, read_image
from l1query._images import read_fitted
from l1query._synthetic import texture
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin

HAS_AVIF = ".avif" in Image.registered_extensions()
needs_avif = pytest.mark.skipif(not HAS_AVIF, reason="Pillow reads AVIF from 11.3 on")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def picture(views):
    return views[0, 0, :, 4:36]


@pytest.fixture
def colors(views):
    return np.stack(views[:3, 0, :, 4:36], axis=-1)


@pytest.fixture
def saved(tmp_path):
    def save(name, content, **options):
        if isinstance(content, bytes):
            (tmp_path / name).write_bytes(content)
        else:
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(tmp_path / name, **options)
        return tmp_path / name

    return save


@pytest.fixture
def tiff(tmp_path):
    def save(samples, **options):
        tifffile.imwrite(tmp_path / "x.tif", samples, **options)
        return tmp_path / "x.tif"

    return save


def read(path, color=False):
    """The levels, which are the same by path and through Pillow."""
    levels = read_image(path, color)
    with Image.open(path) as image:
        assert_array_equal(read_image(image, color), levels, strict=True)
    return levels


def error_of(levels, expected):
    assert levels.shape == expected.shape
    return np.abs(levels.astype(float) - expected).mean()


def refusal(source, pattern):
    with pytest.raises(ImageError, match=pattern) as caught:
        read_image(source)
    assert "damaged" not in str(caught.value).rpartition(": the ")[2]


AWKWARD = "12-bit.tif 16-bit-planes.tif 16-bit-white-is-zero.tif exif-blank.png exif-resolution-as-text.jpg lab.tif"
AWKWARD += " large-profile.png no-end-marker.jpg old.tga phone.heic"


@pytest.mark.parametrize("name", [*AWKWARD.split(), pytest.param("phone.avif", marks=needs_avif)])
def test_awkward_files(data, name, capfd):
    folder = data / "saved-images"
    levels = (read_image if name in ("large-profile.png", "phone.heic") else read)(folder / name)
    assert_allclose(levels, np.asarray(Image.open(folder / "expected.png"), float), atol=0.05 if "bit" in name else 4)
    assert levels.dtype == (np.float32 if "bit" in name else np.uint8)
    assert capfd.readouterr().err == ""


def test_awkward_files_that_pillow_has_loaded(data):
    folder = data / "saved-images"
    for name in ("12-bit.tif", "16-bit-white-is-zero.tif"):
        assert_allclose(read_image(loaded(folder / name)), read_image(folder / "expected.png"), atol=0.05)
    refusal(loaded(folder / "16-bit-planes.tif"), "16-bit planes.*path")
    refusal(loaded(folder / "signed-8-bit.tif"), "signed")


MODES = {"pgm": "L", "ppm": "RGB", "png": "L LA RGB RGBA P", "tif": "L LA RGB RGBA P CMYK YCbCr", "bmp": "L RGB P"}
MODES |= {"gif": "L P", "JPG": "L RGB CMYK", "webp": "RGB RGBA", "tga": "L RGB RGBA P", "jp2": "L RGB RGBA"}
MODES |= {"avif": "L RGB RGBA"} if HAS_AVIF else {}


@pytest.mark.parametrize(("suffix", "mode"), [(suffix, mode) for suffix in MODES for mode in MODES[suffix].split()])
def test_eight_bits_in_every_format(colors, saved, suffix, mode):
    options = {"JPG": {"quality": 98, "subsampling": 0}, "webp": {"lossless": True}}.get(suffix, {})
    options |= {"quality": 98, "subsampling": "4:4:4"} if suffix == "avif" else {}
    options |= {"compression": "tiff_lzw"} if mode == "YCbCr" else {}
    image = Image.fromarray(colors).convert(mode)
    path, shown = saved(f"x.{suffix}", image, **options), image.convert("RGB")
    for color, expected in [(True, shown), (False, shown.convert("L"))]:
        levels = read(path, color)
        assert error_of(levels, np.asarray(expected)) <= (1.5 if "quality" in options or mode == "YCbCr" else 0)
        assert (levels.dtype, levels.flags.writeable) == (np.uint8, True)


@pytest.mark.parametrize("name", ["x.png", "x.pbm", "x.bmp", "x.tif", "group4.tif"])
def test_one_bit(picture, saved, name):
    options = {"compression": "group4"} if name == "group4.tif" else {}
    assert_array_equal(read(saved(name, picture > 99, **options)), 255 * (picture > 99))


@pytest.mark.parametrize("compression", ["packbits", "tiff_lzw", "tiff_adobe_deflate", "jpeg"])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_compressed_tiffs(colors, saved, compression, mode):
    image = Image.fromarray(colors).convert(mode)
    levels = read(saved("x.tif", image, compression=compression), True)
    assert error_of(levels, np.asarray(image.convert("RGB"))) <= (5 if compression == "jpeg" else 0)


@pytest.mark.parametrize("photometric", ["rgb", "separated"])
def test_a_tiff_with_a_jpeg_for_each_plane(colors, tiff, photometric):
    planes = np.moveaxis(colors if photometric == "rgb" else np.dstack([255 - colors, 0 * colors[..., 0]]), 2, 0)
    strips = (bytes(imagecodecs.jpeg8_encode(plane.copy(), 98)) for plane in planes)
    layout = {"shape": planes.shape, "dtype": "u1", "planarconfig": "separate", "rowsperstrip": 40}
    assert error_of(read(tiff(strips, photometric=photometric, compression="jpeg", **layout), True), colors) < 1.5


def netpbm(samples, white):
    header = b"P%d\n# scanner\n%d %d\n%d\n" % (3 + samples.ndim, *samples.shape[1::-1], white)
    return header + samples.astype(">u2" if white > 255 else "u1").tobytes()


def as_tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


DEEP = [
    pytest.param(16, imagecodecs.png_encode, id="png"),
    pytest.param(16, lambda samples: as_tiff(samples, byteorder=">"), id="tiff"),
    pytest.param(16, lambda samples: as_tiff(samples, tile=(16, 16), compression="lzw"), id="tiles"),
    pytest.param(16, lambda samples: netpbm(samples, 65535), id="netpbm"),
    pytest.param(10, lambda samples: netpbm(samples, 1023), id="netpbm-10"),
    pytest.param(16, lambda samples: imagecodecs.jpeg2k_encode(samples, 0), id="jp2"),
    pytest.param(12, lambda samples: imagecodecs.jpeg2k_encode(samples, 0, bitspersample=12), id="jp2-12"),
    pytest.param(10, lambda samples: imagecodecs.avif_encode(samples, 100, bitspersample=10), marks=needs_avif),
    pytest.param(12, lambda samples: imagecodecs.avif_encode(samples, 100, bitspersample=12), marks=needs_avif),
]


@pytest.mark.parametrize(("bits", "encode"), DEEP)
@pytest.mark.parametrize("shape", [(12, 10), (12, 10, 3)])
def test_deep_files_keep_every_level(rng, saved, bits, encode, shape):
    samples = rng.integers(2**bits, size=shape, dtype=np.uint16)
    path, expected = saved("x", bytes(encode(samples))), samples * (255 / (2**bits - 1))
    assert_allclose(read(path, len(shape) == 3), expected, atol=0.0025)
    assert_allclose(read(path), expected @ [0.299, 0.587, 0.114] if len(shape) == 3 else expected, atol=0.0025)
    assert read(path).dtype == np.float32


@needs_avif
def test_a_deep_avif_that_was_closed_is_not_cut_to_eight_bits(saved):
    path = saved("x.avif", bytes(imagecodecs.avif_encode(np.full((8, 8), 514, "u2"), 100, bitspersample=10)))
    with Image.open(path) as closed:
        pass
    refusal(closed, "was closed")


def test_sixteen_bits_that_are_whole_levels_stay_whole(saved):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    for samples in (ramp, np.dstack([ramp] * 3)):
        assert_array_equal(read(saved("x.png", bytes(imagecodecs.png_encode(257 * samples)))), ramp)


def test_a_shallow_pgm_states_its_own_white(saved):
    assert read(saved("x.pgm", netpbm(np.array([[0, 20, 100]]), 100))).tolist() == [[0, 51, 255]]


@pytest.mark.parametrize("bits", [1, 2, 4, 7])
@pytest.mark.parametrize("shape", [(32, 32), (32, 32, 3)])
def test_a_shallow_jpeg_2000_has_its_own_white(rng, saved, bits, shape):
    samples = rng.integers(2**bits, size=shape, dtype=np.uint8)
    path = saved("x.jp2", bytes(imagecodecs.jpeg2k_encode(samples, 0, bitspersample=bits)))
    assert_array_equal(read(path, len(shape) == 3), np.rint(samples * (255 / (2**bits - 1))))


def test_scaling_deep_levels_stays_in_range(saved):
    edge = np.repeat(np.array([[0, 65535]], np.uint16), 8, axis=1)
    levels = read_image(saved("x.png", edge), shape=(2, 40))
    assert (levels.min(), levels.max(), levels.shape) == (0, 255, (2, 40))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_tiff_layouts(colors, picture, tiff, dtype):
    white = np.iinfo(dtype).max
    grey, rgb = (levels.astype(dtype) * (white // 255) for levels in (picture, colors))
    assert_array_equal(read_image(tiff(white - grey, photometric="miniswhite")), picture)
    assert_array_equal(read(tiff(np.moveaxis(rgb, 2, 0), photometric="rgb", planarconfig="separate"), True), colors)
    assert_array_equal(read(tiff(np.dstack([rgb, grey]), photometric="rgb", extrasamples=[0]), True), colors)
    assert_allclose(read(tiff(np.dstack([white - rgb, 0 * grey]), photometric="separated"), True), colors, atol=1e-4)
    palette = np.tile(np.arange(white, -1, -1, dtype="u2") * (65535 // white), (3, 1))
    assert_array_equal(read_image(tiff(white - grey, photometric="palette", colormap=palette)), picture)


@pytest.mark.parametrize(
    ("dtype", "words"), [("i1", "8-bit signed"), ("i2", "16-bit signed"), ("u4", "32-bit"), ("f4", "32-bit floating")]
)
def test_pixels_with_no_fixed_range_are_refused(picture, tiff, dtype, words):
    refusal(tiff(picture.astype(dtype)), rf"x\.tif: the TIFF file has {words}.*8 or 16 bits")


def test_tiffs_that_are_not_one_picture(picture, colors, tiff):
    stack = np.stack([picture] * 5)
    for options in ({}, {"imagej": True, "truncate": True}, {"volumetric": True, "tile": (16, 16)}):
        refusal(tiff(stack, **options), "TIFF file has 5 pages")
    refusal(tiff(stack, photometric="minisblack", planarconfig="separate"), "5 bands")
    refusal(tiff(colors.astype("u2"), photometric="cielab"), "16-bit CIELAB")
    refusal(tiff(picture, photometric="cfa"), "camera raw")
    with Image.open(tiff(np.stack([picture, 255 - picture]))) as pages:
        pages.seek(1)
        assert_array_equal(read_image(pages), 255 - picture)


@pytest.mark.parametrize("subifds", [0, 1])
@pytest.mark.parametrize("one_bit", [False, True])
def test_a_thumbnail_is_not_the_picture(picture, tmp_path, subifds, one_bit):
    with tifffile.TiffWriter(tmp_path / "x.tif") as file:
        file.write(picture[::4, ::4], subfiletype=1, subifds=subifds)
        file.write(picture > 99 if one_bit else picture, subfiletype=0, photometric="minisblack")
    assert_array_equal(read_image(tmp_path / "x.tif"), 255 * (picture > 99) if one_bit else picture)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_is_counted(views, saved, suffix):
    first, *rest = map(Image.fromarray, views[0, :3])
    refusal(saved(f"x.{suffix}", first, save_all=True, append_images=rest), "has 3 frames")


@pytest.mark.parametrize(
    "one",
    [
        b"P1 2 1 # P1 2 1\n01\n",
        b"P2 2 1 9 0 9\n",
        b"P4 9 2 \0\0\0\0",
        b"P5 9 1 255 P5 1 1 9 ",
        b"P5 1 1 99 a\n",
        b"P5 1 1 65535 ab",
        b"P6 1 1 255 abc",
        b"P6 1 1 1023 \1a\1b\1c",
    ],
)
def test_netpbm_pictures_in_a_row_are_counted(saved, one):
    assert_array_equal(read(saved("x.pnm", one + b"\n")), read(saved("x.pnm", one)))
    refusal(saved("x.pnm", one * 3), "has 3 pictures")


def test_a_jpeg_with_a_second_picture_shows_its_first(picture, saved):
    second = [Image.fromarray(255 - picture)]
    path = saved("x.jpg", picture, format="MPO", save_all=True, append_images=second, quality=98)
    assert error_of(read(path), picture) < 1.5


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp", pytest.param("avif", marks=needs_avif)])
@pytest.mark.parametrize("tag", range(1, 9))
def test_exif_turns_upright(picture, saved, suffix, tag):
    image = Image.fromarray(picture)
    image.getexif()[0x0112] = tag
    options = {"quality": 98} if suffix not in ("png", "tif") else {}
    path = saved(f"x.{suffix}", image, exif=image.getexif().tobytes(), **options)
    assert error_of(read(path), np.asarray(ImageOps.exif_transpose(image))) < 1.5


def exif(*entries):
    listed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + listed + bytes(4)


TURN, INCHES = (0x112, 3, 1, b"\6"), (0x128, 3, 1, b"\2")


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    ("notes", "turns"),
    [
        (exif(TURN, (0x11A, 2, 3, b"96"), INCHES), 1),
        (exif(TURN, (0x11A, 2, 2, b"9"), INCHES), 1),
        (exif(TURN, (0x11A, 7, 1, b"9"), INCHES), 1),
        (exif(TURN, (0x8769, 4, 1, b"\xff\xff")), 1),
        (exif((0x10F, 99, 1, b""), TURN), 1),
        (exif((0x10F, 2, 50, b"\xff\xff"), TURN), 1),
        (exif(TURN, INCHES)[:-10], 1),
        (b"Exif\0\0MM\0*" + struct.pack(">IHHHIH2x", 8, 65535, 0x112, 3, 1, 6), 1),
        (exif((0x112, 3, 1, b"\x09")), 0),
        (exif((0x112, 2, 3, b"up")), 0),
        (b"Exif\0\0" + bytes(20), 0),
        (b"Exif\0\0II*\0", 0),
    ],
    ids=range(12),
)
def test_odd_exif_does_no_harm(picture, saved, suffix, notes, turns):
    path = saved(f"x.{suffix}", np.rot90(picture, turns), exif=notes, quality=98)
    assert error_of(read_image(path), picture) < 1.5


XMP = b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="3"/>'


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", pytest.param("avif", marks=needs_avif)])
@pytest.mark.parametrize("turns", [0, 1])
def test_xmp_turns_nothing(picture, saved, suffix, turns):
    (notes := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP)
    options = {"xmp": XMP, "pnginfo": notes, "quality": 98} | ({"exif": exif(TURN)} if turns else {})
    assert error_of(read(saved(f"x.{suffix}", np.rot90(picture, turns), **options)), picture) < 1.5


@pytest.mark.parametrize("compression", [None, "group4"])
@pytest.mark.parametrize("xmp", [XMP, XMP.replace(b'"3"', b'"8"')], ids=["half", "quarter"])
@pytest.mark.parametrize("turns", [0, 1])
def test_xmp_does_not_turn_a_tiff(picture, saved, compression, xmp, turns):
    tags = {700: xmp} | ({274: 6} if turns else {})
    path = saved("x.tif", np.rot90(picture > 99, turns), tiffinfo=tags, compression=compression)
    assert_array_equal(read(path), 255 * (picture > 99))


def test_uncompressed_planes_of_ycbcr_are_refused(colors, tiff):
    path = tiff(np.moveaxis(colors, 2, 0), photometric="ycbcr", planarconfig="separate", subsampling=(1, 1))
    refusal(path, "YCBCR.*plain TIFF")


def test_a_tiff_that_pillow_cannot_open_is_not_called_damaged(colors, tiff):
    refusal(tiff(np.dstack([colors, colors[..., 0]]), photometric="cielab", extrasamples=[2]), "header.*PNG")


def test_a_png_with_large_notes_is_read_upright(picture, saved):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "x" * 3_000_000, zip=True)
    path = saved("x.png", np.rot90(picture), pnginfo=notes, icc_profile=bytes(3_000_000), exif=exif(TURN))
    assert_array_equal(read_image(path), picture)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "tga", "jp2"])
def test_transparent_pixels_show_a_white_ground(picture, rng, saved, suffix):
    options = {"lossless": True, "exact": True} if suffix == "webp" else {}
    ink = np.dstack([0 * picture] * 3 + [255 - picture])
    assert_array_equal(read(saved(f"x.{suffix}", ink, **options)), picture)
    under = np.where(picture > 0, picture, rng.integers(256, size=picture.shape, dtype=np.uint8))
    cut_out = np.dstack([under] * 3 + [np.uint8(255) * (picture > 0)])
    assert_array_equal(read(saved(f"x.{suffix}", cut_out, **options)), np.where(picture > 0, picture, 255))


@pytest.mark.parametrize(("suffix", "mode"), [("png", "L"), ("png", "P"), ("png", "RGB"), ("gif", "P")])
def test_one_transparent_color(picture, saved, suffix, mode):
    path = saved(f"x.{suffix}", Image.fromarray(picture).convert(mode), transparency=(0, 0, 0) if mode == "RGB" else 0)
    assert_array_equal(read(path), np.where(picture > 0, picture, 255))


def loaded(path):
    with Image.open(path) as image:
        image.load()
        return image


@pytest.mark.parametrize("suffix", ["gif", "png", "tif", "webp", pytest.param("avif", marks=needs_avif)])
def test_a_loaded_image_needs_no_open_file(picture, saved, suffix):
    path = saved(f"x.{suffix}", picture)
    assert_array_equal(read_image(loaded(path)), read_image(path))


def keyed_png(bits, color_type, key, row):
    header = struct.pack(">IIBB3x", 2, 1, bits, color_type)
    chunks = [b"IHDR" + header, b"tRNS" + key, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    "layout", [(2, 0, b"\0\1", b"\x40"), (4, 0, b"\0\5", b"\x50"), (16, 2, b"\5" * 6, b"\5" * 6 + bytes(6))], ids=str
)
def test_a_transparent_value_that_is_not_of_eight_bits(saved, layout):
    path = saved("x.png", keyed_png(*layout))
    assert read(path).tolist() == [[255, 0]]
    image = loaded(path)
    # From Pillow 13 on, a grey value is scaled with the samples.
    if image.info["transparency"] == image.getpixel((0, 0)):
        assert read_image(image).tolist() == [[255, 0]]
    else:
        refusal(image, "which pixels are transparent.*path")


def test_a_low_transparent_level_of_eight_bits(saved):
    assert read_image(loaded(saved("x.png", keyed_png(8, 0, b"\0\5", b"\5\x55")))).tolist() == [[255, 85]]


@pytest.mark.parametrize(("bits", "bands", "right"), [(16, 3, False), (4, 1, False), (16, 1, True), (8, 3, True)])
def test_a_jpeg_2000_that_pillow_has_loaded(saved, bits, bands, right):
    white = np.full((32, 32, bands), 2**bits - 1, "u2" if bits > 8 else "u1").squeeze()
    image = loaded(saved("x.jp2", bytes(imagecodecs.jpeg2k_encode(white, 0, bitspersample=bits))))
    if right:
        assert read_image(image).min() == 255
    else:
        refusal(image, f"{bits}-bit levels.*path")


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize(
    ("tag", "turns"), [((274, "H", 1, 6), 1), ((274, "H", 1, 3), 2), ((700, "B", len(XMP), XMP), 0)]
)
def test_a_tiff_that_pillow_has_turned_wrongly_is_refused(picture, tiff, compression, tag, turns):
    image = loaded(tiff(np.rot90(picture, turns), extratags=[tag], compression=compression))
    if np.array_equal(image, picture):
        assert_array_equal(read_image(image), picture)
    else:
        refusal(image, "Pillow has .*turn.*path")


def test_padding_in_a_tga_is_not_alpha(saved):
    header = struct.pack("<2xB9xHHBB", 2, 2, 1, 32, 0)
    assert read(saved("x.tga", header + bytes([9, 9, 9, 0] * 2))).tolist() == [[9, 9]]


def test_deep_and_premultiplied_transparency(tiff, saved):
    pixels = np.array([[[13107, 13107], [0, 0], [257, 65535]]], np.uint16)
    assert_allclose(read(saved("x.png", bytes(imagecodecs.png_encode(pixels)))), [[214.2, 255, 1]], rtol=1e-6)
    for kind, first in [("unassalpha", 214.2), ("assocalpha", 255)]:
        path = tiff(pixels, photometric="minisblack", planarconfig="contig", extrasamples=[kind])
        assert_allclose(read_image(path), [[first, 255, 1]], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_heic(picture, tmp_path, dtype):
    picture = picture[1:, 3:]  # The file pads odd sides.
    stored = np.dstack([np.rot90(picture)] * 3).astype(dtype) * (np.iinfo(dtype).max // 255)
    heif = pillow_heif.from_bytes("RGB" if dtype == "u1" else "RGB;16", (39, 29), stored.tobytes())
    heif.save(tmp_path / "x.heic", quality=-1, exif=exif(TURN))
    levels = read_image(tmp_path / "x.heic")
    assert error_of(levels, picture) < 1
    assert levels.dtype == (np.uint8 if dtype == "u1" else np.float32)


def test_a_missing_decoder_is_named(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    refusal(saved("x.jpg", b"\0\0\0\x18ftypheic" + bytes(12)), r"x\.jpg: the HEIC file.*'heic' extra")
    monkeypatch.setattr(Image, "registered_extensions", dict)
    refusal(saved("x.avif", b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif"), "AVIF file needs Pillow 11.3")


@pytest.mark.parametrize(
    ("name", "start", "words"),
    [
        ("x.jpg", b"\0\0\0\x14ftypqt  ", "video.*frames"),
        ("x", b"RIFF\0\0\0\0AVI LIST", "video"),
        ("x.CR3", b"\0\0\0\x18ftypcrx ", "camera raw.*Export"),
        ("x.tif", b"II*\0\x10\0\0\0CR\2\0", "camera raw"),
        ("x.NEF", as_tiff(np.zeros((4, 4), "u1")), "camera raw"),
        ("x.tif", as_tiff(np.zeros((4, 4), "u1"), extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "camera raw"),
        ("x.psd", b"8BPS\0\1", "Photoshop.*PNG"),
        ("x.jpg", imagecodecs.jpeg8_encode(np.zeros((8, 8), "u2"), bitspersample=12), "JPEG.*12-bit"),
        ("x.jpg", b"<html>", "no picture format"),
    ],
    ids=range(9),
)
def test_other_kinds_are_named(saved, name, start, words):
    refusal(saved(name, bytes(start) + bytes(40)), f"{name}: .*{words}")


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("name", ["png", "jpg", "progressive.jpg", "tif", "lzw.tif", "jpeg.tif", "ppm", "gif", "webp"])
def test_a_file_cut_short_is_refused_unless_every_pixel_is_there(colors, saved, name):
    options = {"progressive.jpg": {"progressive": True}, "lzw.tif": {"compression": "tiff_lzw"}}
    options["jpeg.tif"] = {"compression": "jpeg"}
    path = saved(f"x.{name}", colors, **options.get(name, {}))
    whole, expected = path.read_bytes(), read_image(path, True)
    for length in [*range(0, len(whole), 29), *range(len(whole) - 20, len(whole))]:
        try:
            levels = read_image(saved(path.name, whole[:length]), True)
        except ImageError:
            continue
        assert_array_equal(levels, expected, err_msg=f"{length} of {len(whole)}")
    with pytest.raises(ImageError, match="damaged"):
        read_image(saved(path.name, whole[: len(whole) * 3 // 4]))


def test_a_png_with_a_changed_byte_is_damaged(picture, saved):
    data = bytearray(saved("x.png", picture).read_bytes())
    data[200] ^= 1
    with pytest.raises(ImageError, match="PNG file is damaged"):
        read_image(saved("x.png", bytes(data)))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_no_end_marker(colors, saved, progressive):
    path = saved("x.jpg", colors, progressive=progressive)
    assert_array_equal(read(saved("y.jpg", path.read_bytes()[:-2])), read(path))


HARM = {
    "hole": lambda data, at: data[:at] + data[at + 1024 :],
    "zeroed": lambda data, at: data[:at] + bytes(512) + data[at + 512 :],
    "cut and ended": lambda data, at: data[:at] + b"\xff\xd9",
    "zeros to the end": lambda data, at: data[:at] + bytes(len(data) - at),
}


@pytest.fixture
def photo():
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(14, 12, 3), dtype="u1")).resize((192, 224))


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize(("mode", "progressive"), [("L", False), ("RGB", False), ("RGB", True), ("CMYK", False)])
def test_a_jpeg_that_libjpeg_would_patch_up_is_refused(photo, saved, harm, mode, progressive):
    data = saved("x.jpg", photo.convert(mode), quality=90, progressive=progressive).read_bytes()
    # A harmless warning comes first, and libjpeg gives only one.
    path = saved("x.jpg", HARM[harm](data[:20] + bytes(3) + data[20:], len(data) // 2))
    with Image.open(path) as image, Image.open(path) as drafted:
        drafted.draft(None, (20, 20))
        for source, shape in [(path, None), (path, (8, 8)), (image, None), (drafted, None)]:
            with pytest.raises(ImageError, match=r"x\.jpg: the .*damage"):
                read_image(source, shape=shape)


def test_a_zeroed_sector_is_found_even_where_it_happens_to_decode(photo, saved):
    data = saved("x.jpg", photo.convert("L"), quality=92).read_bytes()
    for at in range(400, len(data) - 600, 41):
        with pytest.raises(ImageError, match="damaged"):
            read_image(saved("x.jpg", HARM["zeroed"](data, at)))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_flat_jpeg_may_be_mostly_zeros(saved, mode):
    levels = np.full((800, 800), 128, np.uint8)
    levels[-16:] = 0
    path = saved("x.jpg", Image.fromarray(levels).convert(mode), optimize=True)
    assert bytes(512) in path.read_bytes()
    assert_array_equal(read(path), levels)


@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
def test_a_progressive_jpeg_needs_all_its_scans(photo, saved, end):
    data = saved("x.jpg", photo, progressive=True).read_bytes()
    with pytest.raises(ImageError, match="scans are missing"):
        read_image(saved("x.jpg", data[: data.rindex(b"\xff\xc4")] + end))


@pytest.mark.parametrize("mode", ["RGB", "YCbCr"])
def test_a_damaged_jpeg_in_a_tiff_is_refused(photo, saved, mode):
    data = saved("x.tif", photo.convert(mode), compression="jpeg").read_bytes()
    with pytest.raises(ImageError, match=r"TIFF file .*damage"):
        read_image(saved("x.tif", HARM["zeroed"](data, len(data) // 2)))


def with_segment(code, contents):
    return lambda data: data[:2] + struct.pack(">BBH", 255, code, len(contents) + 2) + contents + data[2:]


UNTIDY = {
    "short ICC": with_segment(0xE2, b"ICC_PROFILE\0"),
    "short Photoshop": with_segment(0xED, b"Photoshop 3.0\x008BIM\4\4"),
    "short JFIF": with_segment(0xE0, b"JFIF\0"),
    "short Adobe": with_segment(0xEE, b"Adobe"),
    "JFIF 2": lambda data: data[:11] + b"\2" + data[12:],
    "gap in the header": lambda data: data[:20] + bytes(30) + data[20:],
    "blank scan settings": lambda data: data.replace(b"\x11\0\x3f\0", b"\x11\0\0\0", 1),
    "padded": lambda data: data[:-2] + bytes(500) + data[-2:],
    "padded, with no end": lambda data: data[:-2] + bytes(500),
    "spare bytes": lambda data: data[:-2] + b"12345678" + data[-2:],
    "trailer": lambda data: data + data[:999],
}


@pytest.mark.parametrize("change", UNTIDY)
@pytest.mark.parametrize("shape", [None, (8, 8)])
def test_an_untidy_jpeg_is_read(photo, saved, change, shape):
    path = saved("x.jpg", photo)
    untidy = saved("y.jpg", UNTIDY[change](path.read_bytes()))
    assert_allclose(read_image(untidy, True, shape=shape), read_image(path, True, shape=shape), atol=1 if shape else 0)


def test_a_huge_claim_is_refused_before_decoding(picture, saved):
    data = saved("x.jpg", picture).read_bytes()
    refusal(saved("x.jpg", data.replace(struct.pack(">HH", 40, 32), b"\xf0" * 4, 1)), "limit")
    refusal(saved("x.pgm", b"P5 100000 100000 255 "), "limit")


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize("tag", [1, 6])
def test_a_large_jpeg_is_decoded_small(rng, saved, monkeypatch, color, tag):
    photo = np.dstack([255 * texture((1001, 751), rng) for _ in range(3)]).astype(np.uint8)
    path = saved("x.jpg", np.rot90(photo, tag == 6), exif=exif((0x112, 3, 1, bytes([tag]))), quality=95)
    expected = np.asarray(Image.fromarray(read_image(path, color)).resize((30, 40), Image.Resampling.BICUBIC))
    resize, sizes = Image.Image.resize, []
    monkeypatch.setattr(Image.Image, "resize", lambda image, *rest: sizes.append(image.size) or resize(image, *rest))
    assert error_of(read_image(path, color, shape=(40, 30)), expected) < 0.4
    assert list(map(sorted, sizes)) == [[94, 126]]
    assert read_fitted(path, (40, 30), stretch=False).shape == (40, 30)
    with pytest.raises(ImageError, match="is 751x1001, but the gallery is 40x30"):
        read_fitted(path, (30, 40), stretch=False)


@pytest.mark.parametrize("mode", ["L", "LA", "La", "P", "PA", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV"])
def test_pillow_modes(picture, mode):
    route = {"La": "LA", "PA": "P", "RGBa": "RGBA", "HSV": "RGB"}.get(mode, "L")
    image = Image.fromarray(picture).convert(route).convert(mode)
    assert_array_equal(read_image(image), picture)
    assert_array_equal(read_image(image, color=True), np.dstack([picture] * 3))


def test_a_pillow_image_is_read_as_it_is_now_and_left_so(picture, saved):
    with Image.open(saved("x.png", np.rot90(picture), exif=exif(TURN))) as image:
        image.paste(255, (0, 0, 40, 32))
        assert_array_equal(read_image(image), np.full((40, 32), 255))
        assert (image.size, image.getexif()[0x112]) == ((40, 32), 6)


@pytest.mark.skipif(os.name != "posix", reason="named pipes")
def test_a_pipe(picture, saved, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[saved("x.png", picture).read_bytes()]).start()
    assert_array_equal(read_image(pipe), picture)


def test_bad_arguments(picture, saved, tmp_path):
    path = saved("x.png", picture)
    with Image.open(path) as closed:
        pass
    refusal(closed, "x.png: the Pillow image was closed")
    refusal(Image.new("F", (2, 2)), "mode F: .*floating-point")
    refusal(Image.new("L", (0, 2)), "no pixels")
    refusal(tmp_path / "none.png", re.escape("none.png: No such file"))
    with pytest.raises(TypeError, match="path or a Pillow image, not ndarray"):
        read_image(picture)
    with pytest.raises(TypeError, match="color must be True or False"):
        read_image(path, (8, 8))
    with pytest.raises(ValueError, match="shape must be"):
        read_image(path, shape=8)
