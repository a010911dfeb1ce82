import numpy as np
import torch
import transformers

from probebook_book.chapters.othello.game import random_games
from probebook_book.chapters.othello.network import PAD, Shape, new_tokenizer, token_ids
from probebook_book.chapters.othello.optimiser import _muon
from probebook_book.chapters.othello.training import Schedule, train
from probebook_book.runner.checkpoints import read


def test_a_saved_tokenizer_reads_games_as_training_does(tmp_path):
    new_tokenizer().save_pretrained(tmp_path)
    games = random_games(200, np.random.default_rng(0))
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(games.texts, padding=True).input_ids
    assert ids == token_ids(games.moves).tolist() and PAD in np.ravel(ids)


def test_muon_steps_as_torchs_does():
    gradient = torch.randn(24, 8, generator=torch.Generator().manual_seed(0))
    weight = torch.nn.Parameter(torch.zeros_like(gradient))
    weight.grad = gradient.clone()
    torch.optim.Muon([weight], lr=1, adjust_lr_fn="match_rms_adamw").step()
    torch.testing.assert_close(_muon(gradient, {}), -weight.detach(), atol=0.03, rtol=0)


def test_training_learns_and_resumes_to_the_same_weights():
    given = Shape(blocks=1, width=16, heads=2), Schedule(24, batch_size=8, learning_rate=0.05)
    paths = train(*given)
    (weights, (loss, _)), first_loss = read(paths[24]), read(paths[8])[1][0]
    assert list(paths) == [0, 8, 16, 24] and loss < first_loss - 0.1
    for step in (16, 24):
        paths[step].unlink()
    again = read(train(*given)[24])[0]
    assert all((again[name] == weight).all() for name, weight in weights.items())
