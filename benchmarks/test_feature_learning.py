"""TreeGaussian through kept blend weights, against its literal form, on the same schedule."""

import pytest

import bench


@pytest.mark.parametrize("scale", ["whole", "part"])
def test_kept_weights_against_the_literal_form(tmp_path, scale):
    def run(form, **more):
        settings = {"priors": "oracle", "method.form": form, **more}
        record = bench.run(
            "treegs", "synthetic", protocol="lerf-3d-visible", scale=scale, settings=settings, out=tmp_path
        )
        return record.stages["method"].seconds, record.groups[scale]["miou"]

    results = {}
    for form in ("kept", "literal"):
        run(
            form, **{"data.size": "tiny", "geometry.steps": 50, "method.global_stage.steps": 1}
        )  # Compiles the kernels.
        results[form] = run(form)
        print(f"\n{form}: {results[form][0]:.1f} s, {100 * results[form][1]:.1f} mIoU at {scale} scale")
    print(f"{results['literal'][0] / results['kept'][0]:.1f} times faster")
    assert results["kept"][1] > results["literal"][1] - 0.03
