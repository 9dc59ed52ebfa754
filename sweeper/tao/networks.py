"""The TAO networks that sweeper reads, and the key in which each one's spec keeps a knob."""

from dataclasses import dataclass, replace

from sweeper.config.knobs import Knob, KnobValue
from sweeper.config.ranks import MOST_RANKS, RANKS_KNOB

NETWORKS = ("action_recognition", "yolo_v4", "yolo_v4_tiny", "detectnet_v2", "unet")
EPOCHS = Knob("epochs", 1, "", minimum=1)
AMP = Knob("amp", False, "")
RANKS = Knob(RANKS_KNOB, 1, "", minimum=1, maximum=MOST_RANKS)
SCHEDULES = (
    "training_config.learning_rate.soft_start_cosine_annealing_schedule",
    "training_config.learning_rate.soft_start_annealing_schedule",
)
ANCHOR_KEYS = tuple(f"yolov4_config.{it}_anchor_shape" for it in ("big", "mid", "small"))
AUTO_RESIZE = "augmentation_config.preprocessing.enable_auto_resize"
SIZES = ("input_size", "input_height")
FLIPS = ("horizontal_flip_prob", "vertical_flip_prob")
LOADER_KNOBS = ("workers", "use_multiprocessing", "max_queue_size")
# The inputs of each `model_type` of action recognition; `of` is optical flow.
STREAMS = {"rgb": ("rgb",), "of": ("of",), "joint": ("rgb", "of")}


@dataclass(frozen=True)
class Setting:
    """A knob, and the key that holds it in a spec."""

    knob: Knob  # its name, type and bounds
    key: str
    absent: KnobValue | None = None  # what TAO takes without the key; None if no one value


@dataclass(frozen=True)
class Network:
    """The layout of one network's spec."""

    name: str
    task: str  # ours that is most like it
    settings: tuple[Setting, ...]
    epochs: Setting
    size_step: int
    backbone_key: str
    depth_key: str | None
    weights_key: str | None
    version: str = ""  # of TAO, where the spec shows it

    def key(self, knob: str) -> str:
        """The key that holds a knob; empty if there is none."""
        return next((it.key for it in self.settings if it.knob.name == knob), "")

    @property
    def gpu_ids_key(self) -> str:
        return "gpu_ids" if self.version == "3/4" else "train.gpu_ids"

    @property
    def min_lr_key(self) -> str | None:
        """The key of the schedule's lowest rate, where `lr` is its highest."""
        key = self.key("lr")
        return key.replace("max_learning", "min_learning") if "max_learning" in key else None

    @property
    def is_yolo(self) -> bool:
        return self.name.startswith("yolo")

    @property
    def is_action(self) -> bool:
        return self.name == "action_recognition"

    def section(self, name: str) -> str:
        """Action recognition's `model`, `train` or `dataset`, as this version calls it."""
        return f"{name}_config" if self.version == "3/4" else name


def _whole(name: str, key: str, absent: int | None = None, least: int = 1) -> Setting:
    return Setting(Knob(name, 1, "", minimum=least), key, absent)


def _share(name: str, key: str, absent: float | None = 0.0) -> Setting:
    return Setting(Knob(name, 0.0, "", minimum=0, maximum=1), key, absent)


def _choice(name: str, key: str, *choices: str) -> Setting:
    return Setting(Knob(name, choices[0], "", choices=choices), key, choices[0])


def _rate(key: str, absent: float | None = None) -> Setting:
    return Setting(Knob("lr", 1.0, "", minimum=1e-12), key, absent)


def action(is_old: bool, model_type: str = "rgb") -> Network:
    """Action recognition's layout; `is_old` for that of TAO 3 and 4."""
    streams, suffix = STREAMS[model_type], "_config" if is_old else ""
    model, train, data = (name + suffix for name in ("model", "train", "dataset"))
    height, width = "model.input_height", "model.input_width"
    if is_old:
        height, width = f"{data}.output_shape.0", f"{data}.output_shape.1"
    settings = (
        *(
            _whole(f"{name}_seq_length", f"{model}.{name}_seq_length", 3 if name == "rgb" else 10)
            for name in streams
        ),
        _choice("sample_strategy", f"{model}.sample_strategy", "random_interval", "consecutive"),
        _whole("sample_rate", f"{model}.sample_rate", 1),
        _whole("clips_per_video", f"{data}.clips_per_video", 1),
        _choice("input_type", f"{model}.input_type", "2d", "3d"),
        _whole("input_size", width, 224),
        _whole("input_height", height, 224),
        _share("horizontal_flip_prob", f"{data}.augmentation_config.horizontal_flip_prob", 0.5),
        _whole("batch_size", f"{data}.batch_size", 32),
        _rate(f"{train}.optim.lr", 5e-4),
        _whole("workers", f"{data}.workers", 8, least=0),
    )
    return Network(
        name="action_recognition",
        task="action_recognition",
        settings=settings,
        epochs=Setting(EPOCHS, f"{train}.epochs" if is_old else "train.num_epochs", 10),
        size_step=1,
        backbone_key=f"{model}.backbone",
        depth_key=None,
        weights_key=f"{model}.{streams[0]}_pretrained_model_path",
        version="3/4" if is_old else "5/6",
    )


def yolo(is_tiny: bool, schedule: str) -> Network:
    """YOLOv4's layout. `schedule` is the one of `SCHEDULES` that the spec has."""
    augment, train = "augmentation_config", "training_config"
    period = "randomize_input_shape_period"
    settings = (
        _whole("input_size", f"{augment}.output_width"),
        _whole("input_height", f"{augment}.output_height"),
        _share("mosaic_prob", f"{augment}.mosaic_prob"),
        _share("hue", f"{augment}.hue"),
        Setting(Knob("saturation", 1.0, "", minimum=1), f"{augment}.saturation"),
        Setting(Knob("exposure", 1.0, "", minimum=1), f"{augment}.exposure"),
        _share("jitter", f"{augment}.jitter"),
        _share("horizontal_flip_prob", f"{augment}.horizontal_flip"),
        _share("vertical_flip_prob", f"{augment}.vertical_flip"),
        _whole(period, f"{augment}.{period}", 0, least=0),
        _whole("batch_size", f"{train}.batch_size_per_gpu"),
        _rate(f"{schedule}.max_learning_rate"),
        _whole("workers", f"{train}.n_workers", least=0),
        Setting(Knob("use_multiprocessing", False, ""), f"{train}.use_multiprocessing", False),
        _whole("max_queue_size", f"{train}.max_queue_size", 20, least=0),
    )
    return Network(
        name="yolo_v4_tiny" if is_tiny else "yolo_v4",
        task="object_detection",
        settings=settings,
        epochs=Setting(EPOCHS, f"{train}.num_epochs"),
        size_step=32,
        backbone_key="yolov4_config.arch",
        depth_key="yolov4_config.nlayers",
        weights_key=f"{train}.pretrain_model_path",
    )


_SPATIAL = "augmentation_config.spatial_augmentation"
DETECTNET = Network(
    name="detectnet_v2",
    task="object_detection",
    settings=(
        _whole("input_size", "augmentation_config.preprocessing.output_image_width"),
        _whole("input_height", "augmentation_config.preprocessing.output_image_height"),
        _share("horizontal_flip_prob", f"{_SPATIAL}.hflip_probability"),
        _share("vertical_flip_prob", f"{_SPATIAL}.vflip_probability"),
        _whole("batch_size", "training_config.batch_size_per_gpu"),
        _rate(f"{SCHEDULES[1]}.max_learning_rate"),
    ),
    epochs=Setting(EPOCHS, "training_config.num_epochs"),
    size_step=16,
    backbone_key="model_config.arch",
    depth_key="model_config.num_layers",
    weights_key="model_config.pretrained_model_file",
)
UNET = replace(
    DETECTNET,
    name="unet",
    task="segmentation",
    settings=(
        _whole("input_size", "model_config.model_input_width"),
        _whole("input_height", "model_config.model_input_height"),
        _share("horizontal_flip_prob", f"dataset_config.{_SPATIAL}.hflip_probability"),
        _share("vertical_flip_prob", f"dataset_config.{_SPATIAL}.vflip_probability"),
        _whole("batch_size", "training_config.batch_size"),
        _rate("training_config.learning_rate"),
        Setting(AMP, "training_config.use_amp", False),
    ),
    epochs=Setting(EPOCHS, "training_config.epochs"),
    weights_key=None,
)
