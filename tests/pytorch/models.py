"""Run real models on the GPU, against the CPU.

    rocjitsu-run --strict python tests/pytorch/models.py [NAME...]

It fails if an output is further from the CPU's than TOLERANCE times the largest output.
"""

import sys

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForImageClassification, AutoModelForMaskedLM

TOLERANCE = 1e-4


def tokens(count):
    return torch.randint(1000, 20_000, (2, count))


def padded_text():
    mask = torch.ones(2, 12, dtype=torch.int64)
    mask[1, 9:] = 0
    return {"input_ids": tokens(12), "attention_mask": mask}


def image():
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


MODELS = {
    "gpt2": lambda: (AutoModelForCausalLM.from_pretrained("openai-community/gpt2"), padded_text()),
    "bert": lambda: (AutoModelForMaskedLM.from_pretrained("google-bert/bert-base-uncased"), padded_text()),
    "t5": lambda: (
        transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small"),
        padded_text() | {"decoder_input_ids": tokens(5)},
    ),
    "vit": lambda: (AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224"), image()),
    "resnet": lambda: (AutoModelForImageClassification.from_pretrained("microsoft/resnet-18"), image()),
    "whisper": lambda: (
        transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny"),
        {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": tokens(4)[:1]},
    ),
    "opt": lambda: (transformers.OPTForCausalLM(transformers.OPTConfig()), padded_text()),  # 125M, seeded
}


@torch.no_grad()
def relative_error(name):
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    expected = model.eval()(**inputs).logits
    actual = model.cuda()(**{key: tensor.cuda() for key, tensor in inputs.items()}).logits.cpu()
    return float((actual - expected).abs().max() / expected.abs().max())


def main():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    errors = []
    for name in sys.argv[1:] or MODELS:
        errors.append(relative_error(name))
        print(f"{name:8} {errors[-1]:.1e}", flush=True)
    sys.exit(not all(error <= TOLERANCE for error in errors))


if __name__ == "__main__":
    main()
