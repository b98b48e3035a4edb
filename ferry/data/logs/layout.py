"""What a user may say about a dataset that its file does not, and where its files are."""

import glob
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, model_validator

from ferry.base.errors import FerryError
from ferry.base.files import locate
from ferry.base.names import natural_order
from ferry.base.settings import Pairs, Settings, any_case, as_list, read_toml

TEXT_SUFFIXES, PARQUET_SUFFIXES = (".csv", ".tsv", ".txt"), (".parquet", ".pq")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov", ".webm")
Names = Annotated[list[str], as_list, Field(default_factory=list)]


class Layout(Settings):
    path: str
    readings: Names
    """Patterns of the readings to keep; by default, all."""
    actions: Names
    """Patterns of a table's action columns."""
    commands: str | None = None
    """A second table, which holds the actions at their own times."""
    time: str | None = None
    episode: str | None = None
    """The names of those columns, if they do not tell."""
    time_unit: Annotated[Literal["s", "ms", "us", "ns"] | None, any_case] = None
    action_timing: Annotated[Literal["after", "before"], any_case] = "after"
    """Whether a row's action was sent after its readings were taken, or before."""
    wrapped: Names
    """Patterns of angles that are given within one turn."""
    reading_names: Names
    action_names: Names
    """One for each column, in order."""
    rename: Pairs
    units: Pairs
    """By pattern."""
    quaternion_order: Annotated[Literal["wxyz", "xyzw"] | None, any_case] = None
    control_period: PositiveFloat | None = None
    frames: str | None = None
    decimal: Literal[".", ","] | None = None
    skip_non_finite: bool = False

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    def files(self) -> dict[str, str]:
        return {key: name for key in ("path", "commands", "frames") if (name := getattr(self, key))}


def expanded(layout: Layout, folder: Path) -> list[Layout]:
    """Return a `resolved` layout for each file that its path matches. Several pair up in the order of their names."""
    matches = {
        key: sorted(glob.glob(str(Path(name).expanduser()), root_dir=folder), key=natural_order)  # noqa: PTH207
        for key, name in layout.files().items()
        if "*" in name
    }
    if len(set(map(len, matches.values()))) > 1 or (matches and matches.keys() != layout.files().keys()):
        counts = ", ".join(f"{len(matches.get(key, [name]))} for {name}" for key, name in layout.files().items())
        raise FerryError(f"The files of a log do not pair up: there are {counts}. Give patterns that match as many.")
    groups = [dict(zip(matches, names, strict=True)) for names in zip(*matches.values(), strict=True)]
    return [resolved(layout.model_copy(update=group), folder) for group in (groups if matches else [{}])]


def resolved(layout: Layout, folder: Path) -> Layout:
    """Return it with paths that hold from the working folder. A .toml file stands for the layout in it."""
    kinds = {"path": "dataset", "commands": "table of commands", "frames": "video or folder of frames"}
    layout = layout.model_copy(
        update={key: str(locate(name, folder, kinds[key])) for key, name in layout.files().items()}
    )
    path = Path(layout.path)
    if path.suffix.lower() == ".toml":
        inner = Layout.parse(read_toml(path), str(path))
        if inner.path.lower().endswith(".toml"):
            raise FerryError(f"{path} names another .toml file. Give the path of the data.")
        return resolved(inner, path.parent).model_copy(
            update=layout.model_dump(exclude={"path"}, exclude_defaults=True)
        )
    if (
        not layout.frames
        and path.suffix.lower() in TEXT_SUFFIXES + PARQUET_SUFFIXES
        and (frames := _frames_beside(path))
    ):
        return layout.model_copy(update={"frames": str(frames)})
    return layout


def images_in(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(paths, key=lambda path: natural_order(path.name))


def _frames_beside(table: Path) -> Path | None:
    """Return the video, or the folder of images, that has the table's name."""
    folder, videos = table.with_suffix(""), map(table.with_suffix, VIDEO_SUFFIXES)
    return next(filter(Path.is_file, videos), folder if folder.is_dir() and images_in(folder) else None)
