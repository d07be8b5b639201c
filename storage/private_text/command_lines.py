"""A command line, less all but its program and the known flags of model servers.

An agent's arguments may be a prompt, and a server's may be a key. So a flag is kept only with a value of the
shape that it takes, and a name or a path only where the program is a model server.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from pathlib import PurePath

_SERVER = re.compile(
    r"(\S*/)?(llama[-_.]?(server|swap|file|cpp\.server)[\w.-]*|llama|ollama\w*|llmster|lms|koboldcpp[\w.-]*"
    r"|(vllm|sglang|mlx_lm)(\.[a-z_.]+)?|VLLM::\w+|soakd(\.daemon\.engine\.server)?)"
)
_SUBCOMMANDS = ("serve", "start", "run", "runner", "server")
_PROGRAM = re.compile(r"[\w.+-]{1,32}", re.ASCII)
_SETTING = re.compile(
    r"-?\d{1,7}(\.\d{1,4})?[kKmMgG]?(,\d{1,3}(\.\d{1,4})?){0,15}"
    r"|on|off|auto|all|none|true|false|layer|row|distribute|isolate|numactl|deepseek|mean|cls|last|rank"
    r"|linear|yarn|half|(b?f|fp|b?float|int)\d{1,2}(_e\dm\d)?|i?q\d_(\d|nl)|awq|gptq|bitsandbytes"
    r"|localhost|::1?|\d{1,3}(\.\d{1,3}){3}"
)
_NAME = re.compile(r"(?!-)(?!.*://)[\w./:~+-]{1,300}")
_WEIGHTS = re.compile(r"[\w./~+-]{0,300}(\.gguf|sha256-[0-9a-f]+)")


def _flags(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_WITH_A_NAME = _flags(
    """-m --model -md --model-draft -mm --mmproj -hf -hfr --hf-repo -hff --hf-file -a --alias --lora
    --served-model-name --chat-template --chat-template-file --tool-call-parser --reasoning-parser
    --models-dir -dev --device --spec-type"""
)
_WITH_A_SETTING = _flags(
    """-c --ctx-size -n --predict --n-predict -b --batch-size -ub --ubatch-size -t --threads -tb
    --threads-batch --threads-http -np --parallel -ngl --gpu-layers --n-gpu-layers -ngld --gpu-layers-draft
    -ncmoe --n-cpu-moe -sm --split-mode -ts --tensor-split -mg --main-gpu -ctk --cache-type-k -ctv
    --cache-type-v --kv-cache-type -cram --cache-ram --cache-reuse --ctx-checkpoints --swa-checkpoints --keep
    -dt --defrag-thold -sps --slot-prompt-similarity --numa --prio --poll --pooling --draft --draft-max
    --draft-min --draft-p-min --rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx
    --temp --top-k --top-p --min-p --repeat-penalty --presence-penalty --seed --reasoning --reasoning-format
    --reasoning-budget -fit --fit --fit-target --fit-ctx --models-max --sleep-idle-seconds --timeout --host
    --port --max-tokens --max-model-len --max-num-seqs --max-num-batched-tokens --gpu-memory-utilization -tp
    --tensor-parallel-size -pp --pipeline-parallel-size --dtype --kv-cache-dtype --quantization --block-size
    --swap-space --cpu-offload-gb --context-length --contextsize --gpulayers"""
)
_SWITCHES = _flags(
    """-fa --flash-attn --jinja --no-jinja --mlock --mmap --no-mmap -dio --direct-io -nkvo --no-kv-offload
    -kvu --kv-unified -cb --cont-batching -nocb --no-cont-batching --context-shift --no-context-shift -cmoe
    --cpu-moe --swa-full --cache-prompt --no-cache-prompt --no-warmup --no-repack --no-op-offload --no-mmproj
    --no-mmproj-offload --embedding --embeddings --reranking --metrics --slots --no-slots --no-webui --offline
    --verbose --ollama-engine --multiuser-cache --enforce-eager --enable-prefix-caching
    --no-enable-prefix-caching --enable-chunked-prefill --enable-auto-tool-choice"""
)


def known_flags(arguments: Sequence[str]) -> str:
    if len(arguments) == 1:  # a process that sets its own title puts it all in one
        arguments = arguments[0].split()
    if not arguments:
        return ""
    program, rest = arguments[0], list(arguments[1:])
    name = PurePath(program).name
    script = list(dropwhile(("-P", "-m", "-u").__contains__, rest)) if name.startswith("python") else []
    if script and _SERVER.fullmatch(script[0]):
        return f"{_program(name)} {known_flags(script)}"
    if not _SERVER.fullmatch(program):
        return " ".join([_program(name), *_kept(rest, _WEIGHTS)])
    # A server's folder is often all that tells two builds apart.
    shown = [program, *(word for word in rest[:1] if word in _SUBCOMMANDS)]
    if name == "vllm" and shown[1:] == ["serve"]:
        shown += filter(_NAME.fullmatch, rest[1:2])
    return " ".join([*shown, *_kept(rest, _NAME)])


def _program(name: str) -> str:
    return name if _PROGRAM.fullmatch(name) else "…"


def _kept(arguments: list[str], names: re.Pattern[str]) -> Iterator[str]:
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, equals, value = argument.partition("=")
        value = value if equals else following
        shape = names if flag in _WITH_A_NAME else _SETTING
        if (flag in _WITH_A_NAME or flag in _WITH_A_SETTING or flag in _SWITCHES) and shape.fullmatch(value):
            yield f"{flag} {value}"
        elif flag in _SWITCHES:
            yield flag
