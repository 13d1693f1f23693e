"""Locate a kit and the files of each of its exercises."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from ..errors import KitError
from ..filesystem import list_files
from ..harness.plan import Plan
from .dependencies import find_imported_files
from .seed import SEED_FILENAME, read_or_draw_seed
from .settings import ExerciseSettings, Settings, read_toml


@dataclass(frozen=True)
class Exercise:
    """One exercise of a kit: its settings and the paths of its files."""

    root: Path
    name: str
    seed: int
    settings: ExerciseSettings
    torch_index: str = ""

    @property
    def solution_path(self) -> Path:
        return self.root / "solution" / f"{self.name}.py"

    @property
    def catalogue_path(self) -> Path:
        return self.root / "solution" / "catalogue" / f"{self.name}.toml"

    @property
    def probes_path(self) -> Path:
        return self.root / "solution" / "catalogue" / f"{self.name}_probes.py"

    @property
    def oracle_path(self) -> Path:
        return self.root / "oracles" / f"{self.name}.py"

    @property
    def stub_path(self) -> Path:
        return self.root / "assignment" / f"{self.name}.py"

    @property
    def handout_path(self) -> Path:
        return self.root / "assignment" / f"{self.name}.md"

    def get_tier_path(self, tier: str) -> Path:
        return self.root / f"tests_{tier.lower()}" / f"test_{self.name}.py"

    def list_tier_helpers(self, tiers: Iterable[str]) -> list[Path]:
        """Return the files in the directories of `tiers`, except the test modules."""
        directories = [self.get_tier_path(tier).parent for tier in tiers]
        paths = [path for directory in directories for path in list_files(directory)]
        return [path for path in paths if not path.name.startswith("test_")]

    @property
    def public_tier_paths(self) -> list[Path]:
        """The test modules that students get."""
        return [self.get_tier_path(tier) for tier in self.plan.public]

    @property
    def hidden_tier_paths(self) -> list[Path]:
        """The test modules that students do not get."""
        plan = self.plan
        return [self.get_tier_path(tier) for tier in plan.points if tier not in plan.public]

    @property
    def inspector_paths(self) -> list[Path]:
        """The modules that read the attachments of manual items."""
        manual_items = self.settings.manual.values()
        return [self.root / item.inspector for item in manual_items if item.inspector]

    @property
    def grading_input_paths(self) -> list[Path]:
        """The files that a score or a diagnosis depends on."""
        tiers = list(self.plan.points)
        paths = [self.solution_path, self.catalogue_path, self.probes_path]
        paths += list_files(self.root / "oracles")
        paths += [self.get_tier_path(tier) for tier in tiers]
        paths += self.list_tier_helpers(tiers)
        paths += [path for path in self.supplied_paths if path.suffix not in (".md", ".png")]
        paths += self.inspector_paths
        paths = [path for path in paths if path.is_file()]
        return paths + find_imported_files(self.root, paths)

    @property
    def supplied_paths(self) -> list[Path]:
        """The files that students get besides the stub, the handout and the public tests."""
        return [path for name in self.settings.supplied for path in list_files(self.root / name)]

    @property
    def secret_paths(self) -> list[Path]:
        """The files that students must never see."""
        paths = [self.root / "kit.toml", self.solution_path, self.catalogue_path, self.probes_path]
        paths += [_get_seed_path(self.root), *self.hidden_tier_paths]
        oracle_paths = [self.oracle_path, *self.root.glob(f"oracles/{self.name}_*.py")]
        paths += sorted(set(oracle_paths) - set(self.supplied_paths))
        return [path for path in paths if path.exists()]

    @property
    def plan(self) -> Plan:
        """The settings that the pytest plugin uses."""
        tiers = dict(sorted(self.settings.tiers.items()))
        return Plan(
            functions=tuple(self.settings.functions),
            points={name: tier.points for name, tier in tiers.items()},
            public=tuple(name for name, tier in tiers.items() if tier.visibility == "visible"),
            seed=str(self.seed),
        )


def read_kit(root: Path | None = None) -> dict[str, Exercise]:
    """Return the exercises of the kit at `root` by name. The default is fdkit's bundled kit."""
    root = (root or find_bundled_kit()).resolve()
    settings = read_toml(root / "kit.toml", Settings)
    seed = read_or_draw_seed(_get_seed_path(root)) if settings.seed is None else settings.seed
    return {
        name: Exercise(root, name, seed, exercise_settings, settings.torch_index)
        for name, exercise_settings in settings.exercises.items()
    }


def read_exercise(name: str | None = None, root: Path | None = None) -> Exercise:
    """Return the exercise `name` of the kit at `root`. The default is the first in kit.toml."""
    exercises = read_kit(root)
    if name and name not in exercises:
        raise KitError(f"There is no exercise {name!r}. Choose from: {', '.join(exercises)}.")
    exercise = exercises[name or next(iter(exercises))]
    tier_paths = [exercise.get_tier_path(tier) for tier in exercise.settings.tiers]
    required_paths = [exercise.solution_path, exercise.handout_path, *tier_paths]
    for required_path in required_paths + exercise.inspector_paths:
        if not required_path.exists():
            raise KitError(f"The exercise {exercise.name} needs {required_path}, which is missing.")
    return exercise


def _get_seed_path(root: Path) -> Path:
    """An installed kit is replaced on upgrade, so its seed goes in the user's data directory."""
    is_installed = root.parts[-2:] == ("share", "fd-loss-kit")
    return (user_data_path("fd-loss-kit") if is_installed else root) / SEED_FILENAME


def find_bundled_kit() -> Path:
    # Never use the working directory: it may be a submission that contains its own kit.toml.
    package_directory = Path(__file__).resolve().parents[1]
    if package_directory.parent.name == "grader":
        return package_directory.parents[1]
    from importlib import metadata

    installed_files = metadata.files("fd-loss-kit") or []
    settings_file = next(file for file in installed_files if file.name == "kit.toml")
    return Path(settings_file.locate()).parent
