"""The exceptions and the warning that reach users."""


class GpuAccelError(Exception):
    """Base of every error that this package raises. Its message is one line."""


class SettingError(GpuAccelError, ValueError):
    """An option, ini key, marker argument or function argument has a bad value."""


class BackendError(GpuAccelError):
    """A backend or an extension cannot be used, or misbehaved. The message names it."""


class FallbackError(GpuAccelError):
    """A call would run on the CPU, and the policy is "raise". `fallback` describes it."""

    fallback: object


class FallbackWarning(RuntimeWarning):
    """A call runs on the CPU. `fallback` describes it."""

    fallback: object


class SetupError(GpuAccelError):
    """Something that is installed, or is not, stands in the way. `command` would fix it."""

    def __init__(self, problem: str, command: str | None = None) -> None:
        super().__init__(f"{problem}; run: {command}" if command else problem)
        self.problem, self.command = problem, command


class UnsupportedReleaseError(SetupError):
    """The installed scikit-learn is not one that this package knows."""


class GpuUnavailableError(SetupError):
    """The GPU cannot be used. The message says what is missing and how to get it."""


class NoDriverError(GpuUnavailableError):
    """There is no NVIDIA driver: the one case in which `auto` mode predicts."""

    @property
    def with_fix(self) -> str:
        return f"{self}: install one from nvidia.com/drivers (in Docker, add --gpus=all)"
