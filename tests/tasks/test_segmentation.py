import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.metrics import accuracy_score, jaccard_score
from sweeper_tasks.segmentation import metric
from sweeper_tasks.segmentation.models import UNet, mask_loss

from sweeper.base.errors import BadInputError
from sweeper.config.options import SweepRequest
from sweeper.data.cache.reader import PixelReader
from sweeper.tools.prepare.run import prepare_copy
from sweeper.training.collation import Collator
from sweeper.training.task import Padded
from sweeper.workload.observer import Observer
from sweeper.workload.request import PrepareRequest
from tests.support import image_sets
from tests.support.frame_sets import decoded
from tests.support.image_sets import picture, save, told, write
from tests.tasks.test_contract import set_up

COLOURS = [(0, 0, 0), (0, 128, 0), (128, 0, 0)]


def read(path, *options):
    return image_sets.read("segmentation", path, *options)


def stripes(values, dtype=np.uint8):
    """Upright ones, 48 by 24 in all."""
    return np.repeat(np.array([values] * 24, dtype), 48 // len(values), axis=1)


def with_palette(values, colours):
    image = Image.fromarray(stripes(values))
    image.putpalette([level for it in range(256) for level in colours.get(it, (9, 9, 9))])
    return image


def lay_out(root, mask, images="images/{split}/{stem}.jpg", masks="masks/{split}/{stem}.png"):
    for at, stem in enumerate("pqrstu"):
        fields = {"split": "val" if at > 3 else "train", "stem": stem, "number": at % 4 + 8}
        picture(root / images.format(**fields), (48, 24))
        save(root / masks.format(**fields), mask(at) if callable(mask) else mask)
    return root


def classes_in(item, count):
    return decoded(item.mask, [0], (count, 1))[0, 0, :, 0].tolist()


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{split}/{stem}.png", "{split}annot/{stem}.png"),
        ("seg_data/{split}/img/{number}.JPG", "seg_data/{split}/ann/{number}.png"),
        ("{split}/{stem}.jpg", "{split}/{stem}_mask.png"),
        ("{split}/{stem}.jpg", "{split}/{stem}.png"),
        ("{split}/target-{number}.jpg", "{split}/target-{number}_mask.png"),
        ("{split}/{stem}.png", "{split}_labels/{stem}_L.png"),
        ("{split}/image_{number}.png", "{split}/mask_{number:03d}.png"),
        ("{split}/{number}_sat.jpg", "{split}/{number}_mask.png"),
        ("images/{split}/{stem}.jpg", "annotations/trimaps/{stem}.png"),
        (
            "leftImg8bit/{split}/{stem}/{stem}_0_leftImg8bit.png",
            "gtFine/{split}/{stem}/{stem}_0_gtFine_labelIds.png",
        ),
    ],
)
def test_usual_layouts(tmp_path, images, masks):
    lay_out(tmp_path, lambda at: stripes([0, 1] * (1 + at % 4)), images, masks)
    if "gtFine" in masks:
        for kind in ("color", "instanceIds"):
            lay_out(tmp_path, stripes([7, 9]), images, masks.replace("labelIds", kind))
    data = read(tmp_path)
    assert (data.classes, len(data.train), len(data.val), data.problems) == (["0", "1"], 4, 2, [])
    for items in (data.train, data.val):
        assert [np.abs(np.diff(classes_in(it, 48))).sum() for it in items] == [1, 3, 5, 7][
            : len(items)
        ]


def blurred():
    levels = stripes([0, 255])
    levels[:, 23:25] = np.linspace(1, 254, 48).astype(np.uint8).reshape(2, 24).T
    return levels


def shuffled_palette(at):
    numbers = np.roll([0, 1, 2], at).tolist()
    return with_palette(numbers, dict(zip(numbers, COLOURS, strict=True)))


HEX = ["#000000", "#008000", "#800000"]


@pytest.mark.parametrize(
    ("mask", "kind", "classes", "numbers"),
    [
        (stripes([0, 255]), "grey-level", ["0", "255"], [0, 1]),
        (stripes([0, 1, 255]), "index", ["0", "1"], [0, 1, 255]),
        (stripes([0, 128, 255]), "grey-level", ["0", "128", "255"], [0, 1, 2]),
        (stripes([3, 1, 2]), "index", ["1", "2", "3"], [2, 0, 1]),
        (stripes([0, 1], bool), "grey-level", ["0", "255"], [0, 1]),
        (stripes([300, 301, 65535], np.uint16), "index", ["300", "301"], [0, 1, 255]),
        (stripes([(1, 1, 1), (0, 0, 0), (255, 255, 255)]), "index", ["0", "1"], [1, 0, 255]),
        (stripes([(5, 5, 5, 0), (5, 5, 5, 255)]), "grey-level", ["0", "255"], [0, 1]),
        (
            with_palette([0, 15, 255], dict(zip((0, 15, 255), COLOURS, strict=True))),
            "palette",
            ["0", "15"],
            [0, 1, 255],
        ),
        (stripes([*COLOURS, (224, 224, 192)]), "RGB", HEX, [0, 1, 2, 255]),
        (shuffled_palette, "RGB", HEX, [0, 1, 2]),
        (stripes([0, 2, 253, 254, 255, 1]), "grey-level", ["0", "1"], [0, 0, 1, 1, 1, 0]),
        (
            lambda at: (
                with_palette([0, 1, 2], dict(enumerate(COLOURS))) if at else stripes([0, 1, 2])
            ),
            *("palette", ["0", "1", "2"], [0, 1, 2]),
        ),
        (blurred(), "grey-level", ["0", "1"], [0, 1]),
    ],
)
def test_kinds_of_mask_and_what_255_means(tmp_path, mask, kind, classes, numbers):
    data = read(lay_out(tmp_path, mask))
    assert (data.layout, data.classes) == (f"images with {kind} masks", classes)
    assert [classes_in(it, len(numbers)) for it in data.train] == [numbers] * 4
    assert ("Void, so neither" in told(data)) == (255 in numbers)


def test_void_that_cannot_be_inferred_is_asked_about_and_can_be_undone(tmp_path):
    root = lay_out(tmp_path / "a", stripes([0, 1, 11]))
    with pytest.raises(BadInputError, match=r"void=11\. If it is a class, .* void=none"):
        read(root)
    data = read(root, "void=11", "names=sky,road")
    assert (data.classes, classes_in(data.val[0], 3), data.problems) == (
        ["sky", "road"],
        [0, 1, 255],
        [],
    )
    assert data.val[0].mask.stamp != read(root, "void=none").val[0].mask.stamp, (
        "or the cache would be stale"
    )
    assert classes_in(read(root, "class_map={11: 0}").val[0], 3) == [0, 1, 0]
    assert read(lay_out(tmp_path / "b", stripes([0, 1, 255])), "void=none").classes == [
        "0",
        "1",
        "255",
    ]
    with pytest.raises(BadInputError, match="neither a class's name nor a value"):
        read(root, "void=eleven")


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        (
            "labelmap.txt",
            "# label:color_rgb\nvoid:0,0,0::\nsky:0,128,0::\ntram 2:128,0,0::",
            COLOURS,
        ),
        ("class_dict.csv", "name, r, g, b\nVoid,0,0,0\nsky,0,128,0\ntram 2,128,0,0", COLOURS),
        ("label_colors.txt", "0 0 0\tVoid\n0 128 0\tsky\n128 0 0\ttram 2", COLOURS),
        ("_classes.csv", "Pixel Value, Class\n9, unlabeled\n1, sky\n2, tram 2", [9, 1, 2]),
        ("class_names.txt", "__ignore__\nvoid\nsky\ntram 2\n", [0, 1, 2]),
    ],
)
def test_legends(tmp_path, name, text, values):
    write(lay_out(tmp_path, stripes(values)) / name, text)
    data = read(tmp_path)
    assert (data.classes, classes_in(data.val[0], 3), data.problems) == (
        ["sky", "tram 2"],
        [255, 0, 1],
        [],
    )


def test_jpeg_masks_are_read_only_as_black_and_white(tmp_path):
    data = read(lay_out(tmp_path / "a", stripes([0, 255, 0]), masks="masks/{split}/{stem}.jpg"))
    assert classes_in(data.val[0], 3) == [0, 1, 0]
    with pytest.raises(BadInputError, match="JPEG files"):
        read(lay_out(tmp_path / "b", stripes([0, 1, 2]), masks="masks/{split}/{stem}.jpg"))
    with pytest.raises(BadInputError, match="JPEG files"):
        read(
            lay_out(
                tmp_path / "c",
                stripes([0] * 6 + [100] + [255] * 5),
                masks="masks/{split}/{stem}.jpg",
            )
        )


def test_white_written_in_two_ways_is_not_taken_for_void(tmp_path):
    lay_out(tmp_path, lambda at: stripes([0, 255 if at % 2 else 1]))
    with pytest.raises(BadInputError, match="threshold=1"):
        read(tmp_path)
    assert [classes_in(it, 2) for it in read(tmp_path, "threshold=1").val] == [[0, 1]] * 2


def test_names_that_may_lack_the_background_are_not_guessed_at(tmp_path):
    write(lay_out(tmp_path, stripes([0, 1, 2])) / "classes.txt", "road\ncar")
    with pytest.raises(BadInputError, match="If 0 is the background and not road"):
        read(tmp_path)
    assert read(tmp_path, "void=2").classes == ["road", "car"]


def test_a_void_that_is_given_adds_to_those_that_are_inferred(tmp_path):
    write(
        lay_out(tmp_path, stripes([0, 1, 2, 3, 255, 255])) / "classes.txt", "void\nsky\nroad\ncar"
    )
    assert read(tmp_path, "void=sky").classes == ["road", "car"]
    assert read(tmp_path, "void=none,sky").classes == ["void", "road", "car", "255"]


def test_cityscapes_own_void_ids(tmp_path):
    lay_out(tmp_path, stripes([1, 7, 33]), masks="gtFine/{split}/{stem}_gtFine_labelIds.png")
    assert read(tmp_path).classes == ["7", "33"]


def test_what_does_not_pair_is_told(tmp_path):
    lay_out(tmp_path, stripes([0, 1]))
    (tmp_path / "masks/train/p.png").rename(tmp_path / "masks/train/z.png")
    picture(tmp_path / "images/train/q.jpg", (48, 48))
    picture(tmp_path / "images/train/r.jpg", (48, 24), orientation=6)
    data = read(tmp_path)
    assert list(data.skipped.values()) == ["no mask", "it is 48×48, and masks/train/q.png is 48×24"]
    assert data.train[0].image.size == (48, 24)
    assert "1 mask without an image" in told(data) and "without its EXIF rotation" in told(data)


@pytest.mark.parametrize(
    "mask", [shuffled_palette, stripes([0, 3, 255]), stripes([0, 2, 999], np.uint16)]
)
def test_a_prepared_copy_has_the_same_classes_in_the_same_places(tmp_path, mask):
    data = read(root := lay_out(tmp_path / "data", mask))
    prepare_copy(
        PrepareRequest(SweepRequest(task="segmentation", data=root), tmp_path / "small", 6),
        Observer(),
    )
    copy = read(tmp_path / "small")
    assert (copy.classes, copy.val[0].mask.size, copy.val[0].image.size) == (
        data.classes,
        (12, 6),
        (12, 6),
    )
    assert [classes_in(it, 12) for it in copy.train] == [classes_in(it, 12) for it in data.train]


def test_camvid(real_data):
    root = real_data / "segmentation/camvid"
    with pytest.raises(BadInputError, match="--data-option void=11"):
        read(root)
    data = read(root, "void=11")
    assert (len(data.classes), len(data.train), len(data.val)) == (11, 92, 34)
    written = np.asarray(Image.open(root / "valannot" / data.val[0].image.path.name))
    assert np.array_equal(
        decoded(data.val[0].mask, [0], (480, 360))[0, ..., 0], np.where(written == 11, 255, written)
    )


@pytest.mark.parametrize("at_once", [2**26, 2000])
def test_miou_agrees_with_scikit_learn_at_each_masks_own_size(monkeypatch, at_once):
    monkeypatch.setattr(metric, "_SCORES_AT_ONCE", at_once)
    rng, collator = np.random.default_rng(0), Collator()
    scores, wanted, found = torch.from_numpy(rng.normal(size=(3, 5, 8, 8))).float(), [], []
    collator.start(3)
    for own, size in zip(scores, [(30, 20), (17, 41), (8, 8)], strict=True):
        guess = (
            torch.nn.functional.interpolate(own[None], size, mode="bilinear")[0].argmax(0).numpy()
        )
        mask = np.where(rng.random(size) < 0.6, guess % 4, rng.choice([0, 1, 255], size)).astype(
            np.uint8
        )
        collator.add(np.zeros(1), (Padded(mask, 255), np.array(size)))
        wanted += mask[mask != 255].tolist()
        found += guess[mask != 255].tolist()
    (ours := metric.MeanIoU(5)).update(scores, collator.finish()[1])
    expected = jaccard_score(wanted, found, labels=range(4), average="macro")
    assert ours.compute() == pytest.approx(
        {"miou": expected, "pixel_accuracy": accuracy_score(wanted, found)}
    )


def test_void_pixels_teach_nothing():
    scores, masks = (
        torch.randn(2, 3, 4, 4, requires_grad=True),
        torch.full((2, 4, 4), 255, dtype=torch.uint8),
    )
    assert mask_loss(scores, masks) == 0
    masks[0] = 1
    mask_loss(scores, masks).backward()
    assert scores.grad[0].all() and not scores.grad[1].any()


def test_a_mask_follows_its_image_through_every_augmentation(tmp_path):
    mask = stripes([0, 1, 1, 0, 0, 0])
    mask[:8] = 0
    for number in range(4):
        save(
            tmp_path / f"images/{number}.png",
            np.stack([mask * 255, mask * 0 + number, mask], axis=2),
        )
        save(tmp_path / f"masks/{number}.png", mask)
    task, _, knobs, _ = set_up("segmentation", jitter=0.3, vertical_flip_prob=0.5)
    samples = task.samples(read(tmp_path), knobs, "train", PixelReader())
    for seed in range(20):
        pixels, found = samples.load(0, np.random.default_rng(seed))
        assert ((found == 1) != (pixels[..., 0] > 128)).mean() < 0.04
        assert ((found == 255) != (pixels[..., 1] > 57)).mean() < 0.04


@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_convnext", "test_efficientnet", "test_byobnet"]
)
def test_an_encoder_starts_from_a_classifiers_weights(tmp_path, backbone):
    set_up("segmentation")[0].check_value("backbone", backbone)
    classifier = timm.create_model(backbone).eval()
    save_file(classifier.state_dict(), path := tmp_path / "weights")
    model = UNet({"backbone": backbone, "decoder_width": 4, "frozen_fraction": 0}, 3, path).eval()
    pixels = torch.rand(1, 64, 96, 3) * 255
    expected = classifier.forward_intermediates(model.normalise(pixels), intermediates_only=True)
    assert torch.allclose(model.encode(pixels)[16], expected[-2])
    assert model(pixels).shape == (1, 3, 64, 96)
