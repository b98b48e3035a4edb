"""Cut the README's animation from the video of `make demo`."""

import subprocess
from pathlib import Path

import imageio_ffmpeg
import tyro

from ferry.base.files import atomic_path

FILTER = "fps=10,scale=720:-1,split[all][again];[all]palettegen=48[colours];[again][colours]paletteuse=dither=none"


def main(video: Path = Path("runs/sawyer-push/seed-0/videos/median.mp4"), seconds: float = 4) -> None:
    with atomic_path(Path("docs/demo.gif")) as partial:
        options = "-loglevel", "error", "-t", str(seconds), "-i", video, "-filter_complex", FILTER, "-f", "gif"
        subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *options, partial], check=True)


if __name__ == "__main__":
    tyro.cli(main)
