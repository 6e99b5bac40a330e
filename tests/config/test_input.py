"""What people type and save: it works, or it is refused with its cause before any measuring."""

import resource

import pytest

PRESET = """\
# @package _global_
description: Größe
defaults:
  - override /strategy: tree
gpus: 3
sizes: [4KiB, 1e6]
"""


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("gpu=8", "unknown key 'gpu'. Did you mean gpus?"),
        ("+gpu=8", "Did you mean gpus?"),
        ("++gpu=8", "Did you mean gpus?"),
        ("+experiments=ring", "Did you mean experiment?"),
        ("+experiment=rign", "Did you mean ring?"),
        ("ring", "Did you mean +experiment=ring?"),
        ("iterations=5", "Did you mean timing.iterations?"),
        ("strategy=ring,fuzed", "Did you mean fused?"),
        ("operation=all_reduse", "Did you mean all_reduce?"),
        ("dtype=float31", "Did you mean float3"),
        ("variant=all", "all_reduce has no variants"),
        ("gpus=0", "gpus=0 is out of range"),
        ("gpus=2.5", "expected a whole number"),
        ("gpus=", "has no value"),
        ("gpus=[2,4]", "gpus"),
        ("timeout=nan", "out of range"),
        ("sizes=-1", "negative"),
        ("sizes=1XB", "unknown unit 'XB'"),
        ("sizes=1GiB..1KiB", "Did you mean 1KiB..1GiB?"),
        ("sizes=1 MiB", "without the space"),
        ("sizes=[1KiB", "cannot read sizes"),
        ("sizes=1e999", "sizes"),
        ("gpus=range(1,100000000000)", "more jobs than the limit"),
        ("gpus=range(1,99) streams=range(1,99)", "more jobs than the limit"),
        ("sizes=1..1GiB sweep.factor=1.01", "more than 1000 values"),
        ("env.LD_PRELOAD=x", "not a library setting"),
        ("hydra.callbacks.x._target_=os.system", "Hydra's own settings"),
        ("hydra.job.chdir=true", "would have no effect"),
        ("hydra.launcher.n_jobs=2", "no such setting"),
        ("hydra/launcher=joblib,basic", "Sweeping over Hydra's configuration"),
        ("hydra/launcher=submitit_slurm hydra.launcher.nodes=2", "use torchrun"),
        ("hydra/sweeper=optuna gpus=2,4", "such as objective=time_s"),
        ("objective=time_s", "hydra/sweeper=optuna"),
        ("straggler.delay=interval(0,1)", "needs hydra/sweeper=optuna"),
        ("strategy.group=2", "not a keyword argument of ring"),
        ("strategy=hierarchical strategy.grup=2", "Did you mean group?"),
        ("strategy=none.py", "no such file"),
        ("transfer=mine.py", "take a file"),
        ("tags.a.b=1", "a tag's name"),
        ("out=${hydra:job.id}", "only once a job runs"),
        ("matrix=\\~nobody_of_that_name/m.csv", "nobody_of_that_name"),
        ("~gpus", "nothing to take back"),
        ("--config-name nothing", "there is no nothing.yaml"),
        ("--cfg job -p timings", "has no timings"),
        ("-p timing", "add --cfg job"),
        ("figure.x=rnaks", "Did you mean ranks?"),
        ("timing.iterations=1,50", "cannot be swept"),
        ("resume=true", "needs out="),
        ("function=none.py", "no such file"),
        ("--gpus 8", "key=value"),
        ("reprot", "Did you mean report?"),
        ("report nowhere", "there is no folder nowhere"),
        ("compare a b --treshold 5", "Did you mean --threshold?"),
    ],
)
def test_bad_arguments(call, tmp_path, arguments, message):
    result = call(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "argument, message",
    [
        ("device=cuda", "needs a GPU"),
        ("out=file", "it is a file"),
        ("out=file/x", "Not a directory"),
    ],
)
def test_what_the_machine_refuses(call, tmp_path, argument, message):
    (tmp_path / "file").write_text("mine")
    result = call("+experiment=ring", argument)
    assert (result.code, result.out, message in result.err) == (2, "", True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_what_people_mean(config):
    got = config(
        "experiment=ring", "gpus=2,4,8", "-m", "dtype=fp16", "sizes=1 MiB", "operation=AllGather"
    )
    assert [job["gpus"] for job in got["jobs"]] == [2, 4, 8]
    assert (got["dtype"], got["sizes"], got["operation"]) == ("float16", [1 << 20], "all_gather")
    assert config("out=my runs/größe,1 [it's] \\${x}")["out"] == "my runs/größe,1 [it's] ${x}"


@pytest.mark.parametrize(
    "name, content",
    [
        ("mine.yaml", PRESET.encode("utf-8-sig")),
        ("mine.yaml", PRESET.replace("\n", "\r\n").encode("cp1252")),
        ("mine.yaml", PRESET.encode("utf-16")),
        ("mine.yaml", PRESET.encode("utf-16-be")),
        ("mine.yml", PRESET.encode()),
        ("mine.yaml", PRESET.partition("\n")[2].encode()),
        ("mine.yaml", b"---\nstrategy: tree\ngpus: '3'\nsizes: 4KiB, 1e6\n...\n"),
    ],
)
def test_presets_as_people_save_them(config, tmp_path, name, content):
    for folder, file, text in (("clean", "mine.yaml", PRESET.encode()), ("theirs", name, content)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / file).write_bytes(text)
    clean = config("+experiment=clean/mine.yaml")
    assert (clean["gpus"], clean["strategy"]["name"], clean["sizes"]) == (3, "tree", [4096, 10**6])
    assert config("+experiment=mine", "--config-dir", "theirs") == clean


@pytest.mark.parametrize(
    "content, message",
    [
        ("timing:\n\twarmup: 1\n", "mine.yaml, line 2: a tab"),
        ("gpus: 2\ndtype: fp16\ngpus: 4\n", "mine.yaml, line 3: duplicate key 'gpus'"),
        ("gpu: 2\n", "mine.yaml: unknown key 'gpu'. Did you mean gpus?"),
        (
            "hydra:\n  callbacks:\n    x: {_target_: os.system, command: touch ran}\n",
            "line 3: _target_",
        ),
        ("defaults:\n  - override /hydra/launcher: x\n", "Could not find 'hydra/launcher/x'"),
        ("defaults: [{optional /strategy: [ring, tree]}]", "takes one option"),
        ("defaults: [{hydra: [a]}]", "takes one option"),
        ("experiment: ~nobody_of_that_name/base.yaml", "there is no preset file"),
        ("defaults:\n  - override /strategie: x\n", "unknown config group"),
        ("gpus: !!python/object/apply:os.system [touch ran]\n", "line 1"),
        ("function: mine.py\n", "only on the command line"),
        ("env: {NCCL_NET_PLUGIN: ./x.so}\n", "only on the command line"),
        ("out: ${nothing}\n", "out: Interpolation key 'nothing' not found"),
        ("gpus: ${streams}\nstreams: ${gpus}\n", "Recursive interpolation"),
        ("predict: 3\n", "Set its keys: predict.nodes"),
        ("tables: {name: a}\n", "tables is a list"),
        ("tags: [a]\n", "tags maps names to values"),
        ("- gpus\n", "keys and values"),
        ("", "is empty"),
        ("parts: [{experiment: other}]\n", "includes itself"),
        ("defaults: [mine]\n", "mine.yaml: defaults: mine is this file"),
        ("parts: [{defaults: [{experiment: mine.yaml}]}]\n", "cannot include itself"),
        pytest.param("sizes: " + "[" * 5000, "nested deeper", id="deep"),
        pytest.param("#" * 300_000, "larger than the limit", id="large"),
    ],
)
def test_bad_presets(call, tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content)
    (tmp_path / "other.yaml").write_text("experiment: mine\n")
    result = call("+experiment=mine.yaml")
    assert (result.code, message in result.err) == (2, True), result.err
    assert not (tmp_path / "ran").exists()


def test_an_alias_bomb_is_refused_under_a_memory_cap(cli, tmp_path):
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    (tmp_path / "bomb.yaml").write_text("\n".join(["k0: &k0 [1]", *levels]))
    result = cli(
        "+experiment=bomb.yaml",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2),
    )
    assert (result.code, "expands beyond the limit" in result.err) == (2, True)


def test_the_command_line_beats_a_preset(config, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "strategy: {name: naive}\nsizes: 1GiB\ntiming: {name: call, samples: 9}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {gpus: '2,4', dtype: 'fp16,bf16'}}}\n"
    )
    got = config("+experiment=mine", "strategy=tree", "sweep=quick", "gpus=5", "timing=steady")
    assert (got["strategy"]["name"], got["sizes"], got["gpus"]) == ("tree", None, 5)
    assert (got["timing"]["name"], got["timing"]["samples"]) == ("steady", 9)
    assert got["jobs"] == [{"dtype": "float16"}, {"dtype": "bfloat16"}]


def test_presets_keep_their_own_sweeps_inside_a_sweep_of_presets(config):
    assert len(config("-m", "+experiment=allreduce,scaling")["jobs"]) == 4 + 3


@pytest.mark.parametrize(
    "typed, said",
    [
        ("+experiment=small.yaml", "there is no preset file small.yaml in this folder"),
        ("strategy=chain", "give strategy=chain.py on the command line"),
        ("operation=chain", "give operation=chain.py on the command line"),
    ],
)
def test_a_file_that_is_missing_or_named_by_its_stem(call, write, typed, said):
    write("chain.py", "raise SystemExit('a stem must not run the file')")
    result = call(typed)
    assert result.code == 2 and said in result.err
