"""Small seeded models against the CPU. Each needs kernels to have run."""

import copy

import pytest
import torch
from torch import nn

from rocjitsu_torch import library

VOCABULARY, WIDTH = 50, 32


def small_transformer():
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), layer, nn.Linear(WIDTH, VOCABULARY))


def train(model, inputs, labels, optimizer_class):
    model = copy.deepcopy(model).to(inputs.device)
    # A large epsilon, or Adam would magnify the rounding in gradients that should be zero.
    options = {"eps": 1e-4} if optimizer_class is torch.optim.AdamW else {"momentum": 0.9}
    optimizer = optimizer_class(model.parameters(), lr=0.01, **options)
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses, dict(model.state_dict())


def test_three_steps_of_a_transformer(agree):
    model, tokens = small_transformer(), torch.randint(VOCABULARY, (2, 4, 9))
    agree(lambda tokens: train(model, *tokens, torch.optim.AdamW), tokens, tolerance=1e-4)


def test_three_steps_of_a_convolutional_network(agree):
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, 10))
    images, labels = torch.randn(4, 3, 8, 8), torch.randint(10, (4,))
    agree(lambda *batch: train(model, *batch, torch.optim.SGD), images, labels, tolerance=1e-4)


@pytest.mark.parametrize("layer_class", [nn.LSTM, nn.GRU])
def test_recurrent_layers_with_a_fused_optimizer(layer_class, agree):
    layer = layer_class(5, 7)

    def step(sequence):
        model = copy.deepcopy(layer).to(sequence.device)
        model(sequence)[0].square().sum().backward()
        torch.optim.AdamW(model.parameters(), lr=0.1, eps=1, fused=True).step()
        return dict(model.state_dict())

    agree(step, torch.randn(3, 2, 5))


def test_tapes_give_the_same_bits_as_python():
    model, tokens = small_transformer(), torch.randperm(VOCABULARY)[:36].view(4, 9).cuda()
    replayed, _ = train(model, tokens, tokens, torch.optim.AdamW)
    library.use_tapes(False)
    try:
        plain, _ = train(model, tokens, tokens, torch.optim.AdamW)
    finally:
        library.use_tapes(True)
    assert replayed == plain
    assert plain[-1] < plain[0]


def test_autocast_with_a_gradient_scaler():
    model, inputs = nn.Linear(16, 4), torch.randn(8, 16)
    on_gpu = copy.deepcopy(model).cuda()
    model(inputs).square().mean().backward()
    scaler = torch.amp.GradScaler(init_scale=128)
    with torch.autocast("cuda", torch.float16):
        outputs = on_gpu(inputs.cuda())
    scaler.scale(outputs.float().square().mean()).backward()
    scaler.step(torch.optim.SGD(on_gpu.parameters(), lr=1))
    scaler.update()
    assert outputs.dtype == torch.float16
    torch.testing.assert_close(on_gpu.weight.cpu(), model.weight - model.weight.grad, rtol=0, atol=3e-3)
