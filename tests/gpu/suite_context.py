"""The state that the steps of one part of tests/gpu/run share: a temporary directory, a deadline and a report."""

import json
import tempfile
import time
from pathlib import Path

from tests.support.families import build_timm_config
from tests.support.programs import Programs

TINY_VIT_ARGS = {"img_size": [8, 4], "patch_size": 4, "embed_dim": 24, "depth": 3, "num_heads": 3}


class UnsupportedPrecisionError(Exception):
    """The GPU or the model does not support the requested precision, so the step is skipped."""


class PartialResultError(Exception):
    """A step failed, but the `figures` that it had measured are still reported."""

    def __init__(self, message, figures):
        super().__init__(message)
        self.figures = figures


class SuiteContext:
    """`config` and `batch_size` describe the default model: ViT-B/16, or a tiny ViT with --small."""

    def __init__(self, options, directory):
        self.options, self.directory, self.is_small = options, directory, options.small
        self.programs = Programs(Path(options.programs).resolve())
        self.deadline = time.monotonic() + options.timeout
        if self.is_small:
            self.config, self.batch_size = build_timm_config(**TINY_VIT_ARGS), 1
        else:
            self.config, self.batch_size = build_timm_config("vit_base_patch16_224", 1000), 4
        self.report = {}
        self._default_bundle = None

    def get_remaining_s(self):
        return self.deadline - time.monotonic()

    def get_timeout_s(self):
        """Return the timeout for the next subprocess. Fail if the part's deadline has passed."""
        remaining_s = self.get_remaining_s()
        assert remaining_s > 0, f"the part exceeded its --timeout of {self.options.timeout:g} s"
        return remaining_s

    def scale_duration(self, duration_s):
        """Return `duration_s`, or with --small 0, which gives the fewest iterations."""
        return 0 if self.is_small else duration_s

    def write_model(self, config):
        """Write `config` to a new model directory, and return the options that select it with random weights."""
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        (directory / "config.json").write_text(json.dumps(config))
        return "--model", directory, "--random-weights"

    def run_dut(self, command, *options, programs=None):
        """Run a `beamrig-dut` command on the GPU, and return its JSON output."""
        try:
            result = (programs or self.programs).run_json(
                "beamrig-dut", command, *options, "--device", "cuda", timeout=self.get_timeout_s()
            )
        except AssertionError as error:
            if "which needs sm_" in str(error) or "use bf16" in str(error):
                raise UnsupportedPrecisionError(str(error)) from None
            raise
        self.report |= {key: result[key] for key in ("device", "libraries") if key in result}
        return result

    def create_bundle(self, config, batch_size, *options, batch_count=2, name="case.bundle", programs=None):
        """Return the path of a new bundle, and the largest relative error of any operation against the CPU.

        `config` is None for the gemm kernel, which has no model.
        """
        path = self.directory / name
        model_options = self.write_model(config) if config else ()
        input_options = ("--random-inputs", batch_count * batch_size, "--batch", batch_size)
        manifest = self.run_dut("golden", *options, *model_options, *input_options, "--output", path, programs=programs)
        return path, manifest["checks"]["cpu_disagreement"]

    def get_default_bundle(self):
        """Return a bundle of the default model in fp32. The first call creates it."""
        if not self._default_bundle:
            self._default_bundle, _ = self.create_bundle(self.config, self.batch_size, name="default.bundle")
        return self._default_bundle

    def run_without_errors(self, bundle, *options):
        """Assert that a run of `bundle` reports no SDC, repair or error, and return the figures of its exit report."""
        reports = self.programs.run_bundle(bundle, *options, timeout=self.get_timeout_s())
        kinds = [(report["type"], report.get("reason")) for report in reports]
        assert kinds == [("ready", None), ("ending", "stopped")], reports[:3]
        return {key: reports[1][key] for key in ("iterations", "elapsed_s", "checked_share", "duty_cycle")}

    def run_steps(self, steps):
        """Run every step, even after a failure, because GPU time is scarce. Return whether none failed.

        A step is a function of this context. It returns its figures, or None if it does not apply.
        """
        have_all_passed = True
        for name, step in steps.items():
            start = time.monotonic()
            try:
                figures = step(self)
                outcome = "skipped" if figures is None else "passed"
            except UnsupportedPrecisionError:
                figures, outcome = None, "skipped"
            except PartialResultError as error:
                figures, outcome = error.figures | {"error": str(error)}, "failed"
            except Exception as error:
                figures, outcome = {"error": repr(error)}, "failed"
            have_all_passed &= outcome != "failed"
            self.report[name] = figures
            details = json.dumps(figures) if figures else ""
            print(f"{outcome:8}{name} ({time.monotonic() - start:.0f} s)  {details}", flush=True)
        print(self.report.get("device"), self.report.get("libraries"), sep="; ")
        return have_all_passed


def name_steps(*functions):
    """Return the steps of a part, each under its function's name."""
    return {function.__name__: function for function in functions}
