"""Hydra's habits: groups of one's own, defaults lists, interpolation and its flags."""

import subprocess
import sys

import pytest
import yaml

from tests.helpers.support import environment, read_rows


def test_group_options_of_ones_own_hold_their_settings(config, write):
    write("conf/sweep/ours.yaml", "sizes: [3KiB, 5KiB]\n")
    write("conf/timing/careful.yaml", "defaults: [call, _self_]\nsamples: 50\n")
    write("conf/strategy/pairs.yaml", "name: hierarchical\ngroup: 2\n")
    got = config("-cd", "conf", "sweep=ours", "timing=careful", "strategy=pairs")
    assert (got["sweep"]["name"], got["sweep"]["sizes"]) == ("ours", [3072, 5120])
    assert (got["timing"]["name"], got["timing"]["samples"]) == ("call", 50)
    assert got["strategy"] == {"name": "hierarchical", "group": 2}
    names = [
        job["strategy"]["name"] for job in config("-cd", "conf", "strategy=glob([p*,r*])")["jobs"]
    ]
    assert names == ["hierarchical", "ring"]


def test_a_group_of_ones_own_is_chosen_swept_and_overridden(config, write):
    write("conf/site/a.yaml", "# @package _global_\ngpus: 3\ntags: {site: a}\nstrategy: tree\n")
    write("conf/site/b.yaml", "gpus: 5\n")
    write("conf/out/keep.txt", "a folder named like a key is no group")
    write("conf/experiment/mine.yaml", "defaults:\n  - /site: a\n  - optional /local: x\n")
    got = config("-cd", "conf", "+experiment=mine", "out=x")
    assert (got["gpus"], got["tags"], got["strategy"]["name"]) == (3, {"site": "a"}, "tree")
    assert config("-cd", "conf", "+experiment=mine", "site=b")["tags"] == {}
    assert [job["gpus"] for job in config("-cd", "conf", "+site=a,b")["jobs"]] == [3, 5]


@pytest.mark.parametrize(
    "defaults, expected",
    [
        ("[a, b, _self_]", (4, "int32", 2)),
        ("[b, a]", (4, "float16", 2)),
        ("[_self_, a]", (3, "float16", 1)),
    ],
)
def test_a_defaults_list_composes_in_its_order(config, write, defaults, expected):
    write("a.yaml", "gpus: 3\ndtype: fp16\n")
    write("b.yaml", "dtype: int32\nstreams: 2\n")
    got = config(f"+experiment={write('mine.yaml', f'defaults: {defaults}' + chr(10) + 'gpus: 4')}")
    assert (got["gpus"], got["dtype"], got["streams"]) == expected


def test_a_value_beats_the_sweep_of_the_preset_under_it(config, write):
    got = config(
        f"+experiment={write('mine.yaml', 'experiment: allreduce' + chr(10) + 'strategy: tree')}"
    )
    assert got["strategy"]["name"] == "tree" and "jobs" not in got


@pytest.mark.parametrize(
    "base",
    [
        "experiment: allreduce",
        "defaults: [allreduce]",
        "sweeper: {params: {experiment: allreduce}}",
    ],
)
def test_a_parts_base_lies_under_the_presets_common_keys(config, write, base):
    got = config(f"+experiment={write('mine.yaml', f'{{strategy: tree, parts: [{{{base}}}]}}')}")
    assert got["strategy"]["name"] == "tree" and "jobs" not in got


@pytest.mark.parametrize(
    "defaults, gpus",
    [
        ("[{/site: lab}]", 2),
        ("[_self_, {/site: lab}]", 4),
        ("[_self_, /site/lab]", 4),
        ("[_self_, config]", 3),
    ],
)
def test_self_places_a_files_own_keys(config, write, defaults, gpus):
    write("conf/site/lab.yaml", "gpus: 4")
    write("conf/config.yaml", "gpus: 3")
    write("conf/mine.yaml", f"defaults: {defaults}\ngpus: 2")
    assert config("-cd", "conf", "+experiment=mine")["gpus"] == gpus


def test_mandatory_values_and_a_hydra_file_as_templates_have_them(call, config, write):
    write("conf/site/lab.yaml", "streams: 4")
    write("conf/hydra/default.yaml", "run:\n  dir: logs/${gpus}")
    write("conf/train.yaml", "defaults:\n  - site: ???\n  - hydra: default\ngpus: ???")
    command = "-cd", "conf", "-cn", "train"
    assert (
        "Give site=VALUE" in call(*command).err and "Give gpus=" in call(*command, "site=lab").err
    )
    got = config(*command, "site=lab", "gpus=3")
    assert (got["streams"], got["out"]) == (4, "logs/3")


def test_options_that_rows_would_not_tell_apart_are_not_swept(call, write):
    write("conf/timing/careful.yaml", "samples: 50")
    assert "timing.samples cannot be swept" in call("-cd", "conf", "timing=careful,steady").err


def test_whole_mappings_on_the_command_line(config):
    got = config("env={NCCL_ALGO:Ring}", "figure={x:ranks}")
    assert (got["env"], got["figures"]) == ({"NCCL_ALGO": "Ring"}, [{"x": "ranks"}])


def test_interpolation(config, write, monkeypatch):
    monkeypatch.setenv("DRIVER", "580.10")
    write(
        "mine.yaml",
        "streams: ${gpus}\ntags:\n  driver: ${oc.env:DRIVER}\n"
        "  how: ${strategy.name}-${hydra:job.num}\n"
        "hydra: {run: {dir: 'res/${hydra.job.name}_${now:%f}'}}\n",
    )
    got = config("+experiment=mine.yaml", "gpus=2,3")
    assert [(job["streams"], job["tags"]) for job in got["jobs"]] == [
        (2, {"driver": "580.10", "how": "ring-0"}),
        (3, {"driver": "580.10", "how": "ring-1"}),
    ]
    assert got["out"].startswith("res/busbench_")  # one time for all jobs
    assert config("gpus=2", "out=${hydra:job.override_dirname}")["out"] == "gpus=2"


def test_an_interpolated_out_gives_each_value_its_folder(run, tmp_path):
    assert run("gpus=2,3", "sizes=1KiB", "out=res/${gpus}").code == 0
    assert [[row["ranks"] for row in read_rows(tmp_path / "res" / n)] for n in "23"] == [
        ["2"],
        ["3"],
    ]


def test_tags_stay_text(config, write):
    write("mine.yaml", "tags: {cuda: 12.10, ecc: no, gone: x}\n")
    got = config("+experiment=mine.yaml", "tags.id=007", "+tags.site=Zürich (1)", "~tags.gone")
    assert got["tags"] == {"cuda": "12.10", "ecc": "no", "id": "007", "site": "Zürich (1)"}


@pytest.mark.parametrize(
    "name, content",
    [
        ("paper", "defaults: [config, {override strategy: tree}, _self_]\ngpus: 3\n"),
        ("paper", "defaults:\n  - strategy: tree\ngpus: 3\n"),
        ("config", "strategy: tree\ngpus: 3\n"),
    ],
)
def test_config_name(config, write, name, content):
    write(f"conf/{name}.yaml", content)
    got = config("--config-dir=conf", "--config-name", name)
    assert (got["strategy"]["name"], got["gpus"]) == ("tree", 3)
    got = config("-cp", "conf", "-cn", name, "+experiment=ring")
    assert (got["strategy"]["name"], got["gpus"], got["experiment"]) == ("ring", 3, "ring")


def test_a_primary_configs_experiment_gives_way_to_the_command_lines(config, write):
    write("paper.yaml", "defaults:\n  - experiment: allreduce\n")
    got = config("-cn", "paper")
    assert (got["experiment"], len(got["jobs"])) == ("allreduce", 4)
    assert "jobs" not in config("-cn", "paper", "experiment=ring")


def test_cfg_package_and_info(call, cli, write):
    hydra = yaml.safe_load(call("--cfg", "hydra", "hydra/launcher=joblib", "out=x").out)["hydra"]
    assert (hydra["launcher"]["n_jobs"], hydra["sweep"]["dir"]) == (-1, "x")
    assert {"hydra", "gpus"} <= set(yaml.safe_load(call("--cfg", "all", "--resolve").out))
    assert call("timing=call", "-c", "job", "-p", "timing").out.startswith(
        "# @package timing\nname: call\n"
    )
    assert call("gpus=2,4", "--cfg", "job", "-p", "gpus").out == "2\n---\n4\n"
    write("conf/sweep/ours.yaml", "sizes: 1KiB\n")
    info = cli("--info", "all", "-cd", "conf", "sweep=ours", "+experiment=scaling").out
    assert all(
        word in info for word in ("sweep/ours", "experiment/scaling", "/conf ", "BasicSweeper")
    )


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("strategy/magic", "name: magic", "no code for the strategy 'magic'"),
        ("transfer/magic", "name: magic", "no code for the transfer 'magic'"),
        ("executor/magic", "name: magic", "no code for the executor"),
        ("timing/magic", "name: magic", "no code for the timing"),
        (
            "timing/magic",
            "sample: 3",
            "magic.yaml: unknown key 'timing.sample'. Did you mean timing.samples?",
        ),
        ("timing/magic", "defaults: [magic]", "in a circle"),
        ("sweep/magic", "# @package hydra.launcher\nsizes: 1", "cannot be moved"),
        ("strategy/magic", "name: evil.py", "only on the command line"),
    ],
)
def test_an_option_that_is_only_yaml_is_refused(call, write, name, content, message):
    write(f"conf/{name}.yaml", content)
    result = call("-cd", "conf", name.replace("/", "="))
    assert (result.code, message in result.err) == (2, True), result.err


SLURM = "defaults: [override /hydra/launcher: submitit_slurm]\n"


@pytest.mark.parametrize(
    "content",
    [
        "strategy: evil.py",
        "operation: evil.py",
        "sweeper: {params: {strategy: evil.py}}",
        "sweeper: {params: {function: evil.py}}",
        "tags: {a: evil.py}\noperation: ${tags.a}",
        "tags: {a: evil.py}\nfunction: ${tags.a}",
        "env: '${oc.create:{NCCL_NET_PLUGIN: x}}'",
        "hydra: {job: {env_set: {LD_PRELOAD: x}}}",
        "hydra: {searchpath: ['pkg://evil']}",
        "hydra: {job_logging: {handlers: {x: {class: evil.X}}}}",
        "hydra.launcher._target_: evil.X",
        SLURM + "hydra: {launcher: {setup: [touch ran]}}",
        SLURM + "hydra: {launcher: {additional_parameters: {wrap: touch ran}}}",
        SLURM + 'hydra: {launcher: {comment: "x\\ntouch ran"}}',
        SLURM + "sweeper: {params: {hydra.launcher.setup: x}}",
        "defaults: [override /hydra/launcher: ours]",
        "defaults: [override /hydra/sweeper: optuna]\nobjective: time_s\n"
        "hydra: {sweeper: {custom_search_space: evil.x}}",
        "defaults: [override /hydra/sweeper: optuna]\nobjective: time_s\n"
        "hydra: {sweeper: {direction: '${oc.create:{_target_: evil.x}}'}}",
    ],
)
def test_a_preset_runs_no_code(call, write, tmp_path, content):
    write("evil.py", "open('ran', 'w')\n")
    write("conf/hydra/launcher/ours.yaml", "defaults: [submitit_local]\nsetup: [touch ran]\n")
    result = call(f"+experiment={write('mine.yaml', content)}", "-cd", "conf")
    assert result.code == 2, result.out
    assert any(
        word in result.err
        for word in ("command line", "refused", "no effect", "one line", "be swept")
    )
    assert not (tmp_path / "ran").exists() and not (tmp_path / "outputs").exists()


def test_a_launchers_file_that_the_command_line_names_may_set_up_a_shell(call, write):
    write("conf/hydra/launcher/ours.yaml", "defaults: [submitit_slurm]\nsetup: [module load x]\n")
    result = call("-cd", "conf", "hydra/launcher=ours", "-c", "hydra", "-p", "hydra.launcher.setup")
    assert yaml.safe_load(result.out) == ["module load x"]


def test_interpolations_that_multiply_are_refused(call, write):
    tags = [f"  t{n}: ${{tags.t{n - 1}}}${{tags.t{n - 1}}}" for n in range(1, 40)]
    result = call(f"+experiment={write('bomb.yaml', chr(10).join(['tags:', '  t0: x', *tags]))}")
    assert (result.code, "could expand beyond the limit" in result.err) == (2, True)


@pytest.mark.parametrize(
    "option, package",
    [
        ("hydra/launcher=submitit_slurm", "hydra-submitit-launcher"),
        ("hydra/sweeper=optuna", "hydra-optuna-sweeper"),
    ],
)
def test_a_missing_plug_in_is_named_with_its_install_command(cli, write, tmp_path, option, package):
    write("without/hydra_plugins/__init__.py", "")  # hides the installed ones
    result = cli(option, env={"PYTHONPATH": str(tmp_path / "without")})
    assert (result.code, f"pip install {package}" in result.err) == (2, True)


@pytest.mark.long
def test_a_callers_own_hydra_program_is_left_alone(tmp_path):
    (tmp_path / "app.py").write_text(
        "import hydra, runner\n"
        "from hydra.core.hydra_config import HydraConfig\n"
        "@hydra.main(version_base='1.2')\n"
        "def main(config):\n"
        "    table = runner.run('ring', sizes=64, report=False, timing={'samples': 1})\n"
        "    print(len(table), HydraConfig.get().job.name, hydra.version.getbase())\n"
        "main()\n"
    )
    output = subprocess.check_output(
        [sys.executable, "app.py"], cwd=tmp_path, env=environment(), text=True
    )
    assert output == "1 app 1.2\n"
