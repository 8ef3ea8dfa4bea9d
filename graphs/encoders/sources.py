"""From an encoder's name to a `Source`: its exact version, and how its makers say that it is used."""

import json
import re
from pathlib import Path
from typing import Any

from mscgl.base.errors import InputError
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.files import NORMALIZE, encoder_file, in_folder, pin
from mscgl.graphs.encoders.settings import NO_ENCODER, EncoderSettings

OWN_POOLING = "model"
"""The `Source.pooling` of CLIP and SigLIP, which sum up a text themselves."""

_POOLING_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
"""In the order in which sentence-transformers joins them."""
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
"""These were trained with a prompt that only their model cards state."""


def source_for(kind: str, settings: EncoderSettings) -> Source:
    """The configured encoder, pinned to its present version."""
    if getattr(settings, kind) == NO_ENCODER:
        return Source(encoder=NO_ENCODER)
    if kind != "text":
        return pin(settings.image, owner="timm")
    pinned = pin(settings.text)
    try:
        source = Source(encoder=pinned.encoder, revision=pinned.revision, **_usage(pinned, settings))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"encoder {pinned.encoder}: its configuration is damaged: {error!r}") from None
    folder = Path(str(source.encoder))
    return in_folder(source, folder) if folder.is_absolute() else source


def _usage(pinned: Source, settings: EncoderSettings) -> dict[str, Any]:
    def read(name: str, needed: bool = False) -> Any:
        path = encoder_file(pinned, name, needed)
        return json.loads(path.read_bytes()) if path else {}

    two_towers = read("config.json").get("model_type", "").startswith(("clip", "siglip"))
    usage: dict[str, Any] = {"pooling": OWN_POOLING if two_towers else "mean", "layers": []}
    prompt = "query: " if _E5.search(Path(str(pinned.encoder)).name) else ""
    limit = settings.max_tokens
    if modules := read("modules.json"):
        limit = min(limit, read("sentence_bert_config.json").get("max_seq_length") or limit)
        declared = read("config_sentence_transformers.json")
        prompts = {name.lower(): text for name, text in (declared.get("prompts") or {}).items()}
        default = str(declared.get("default_prompt_name")).lower()
        prompt = prompts.get("classification") or prompts.get(default) or prompt
    for module in modules:
        kind, path = module["type"].rpartition(".")[2], module["path"]
        if kind == "Normalize":
            usage["layers"].append(NORMALIZE)
        elif kind == "Dense" and re.fullmatch(r"\w+", path):
            for name in ("config.json", "model.safetensors"):
                encoder_file(pinned, f"{path}/{name}", needed=True)
            usage["layers"].append(path)
        elif kind == "Pooling" and re.fullmatch(r"\w+", path):
            config = read(f"{path}/config.json", needed=True)
            flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}")]
            modes = config.get("pooling_mode") or flagged or "mean"
            usage["pooling"] = modes if isinstance(modes, str) else "+".join(modes)
            usage["pools_prompt"] = config.get("include_prompt", True)
        elif kind != "Transformer" or path:
            raise InputError(f"encoder {pinned.encoder}: its module {path or kind} is not supported")
    prompt = prompt if settings.prompt is None else settings.prompt
    pools_prompt = usage.get("pools_prompt", True) or not prompt
    return usage | {"max_tokens": limit, "prompt": prompt, "pools_prompt": pools_prompt}
