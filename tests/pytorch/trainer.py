"""Train a small seeded Llama for fifty bfloat16 steps with transformers' Trainer, and print the losses.

rocjitsu-run python tests/pytorch/trainer.py cuda
python tests/pytorch/trainer.py cpu
"""

import json
import sys
import tempfile

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

STEPS, BATCH, LENGTH, VOCABULARY = 50, 4, 32, 64


def sequences():
    """Each counts up in steps of one or two, so there is something to learn and a floor to the loss."""
    starts = torch.randint(VOCABULARY, (STEPS * BATCH, 1))
    tokens = (starts + torch.randint(1, 3, (STEPS * BATCH, LENGTH)).cumsum(1)) % VOCABULARY
    return [{"input_ids": each, "labels": each} for each in tokens]


def train(device, folder):
    torch.manual_seed(0)
    configuration = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    # The weights are 16-bit too, so the optimiser's arithmetic is part of the test.
    model = LlamaForCausalLM(configuration).bfloat16()
    arguments = TrainingArguments(
        folder,
        use_cpu=device == "cpu",
        bf16=True,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        learning_rate=3e-3,
        weight_decay=0.01,
        logging_steps=1,
        logging_nan_inf_filter=False,
        save_strategy="no",
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, train_dataset=sequences())
    trainer.train()
    assert model.device.type == device
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(train(sys.argv[1], folder)))
